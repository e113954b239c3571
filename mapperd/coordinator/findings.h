// What `mapctl status` says about a map. Pure.
#pragma once

#include <string>
#include <vector>

#include "mapperd/fabric/map.h"
#include "mapperd/verify/report.h"

namespace mapperd {

// Each is one line that says what to do.
std::vector<std::string> ProblemsOfManagers(const Fabric& fabric);
std::vector<std::string> ProblemsOfRoutes(const Map& map, const Report& report);

}  // namespace mapperd
