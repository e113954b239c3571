// Gathers what the daemon or the files say about a fabric, and runs core/doctor's checks on it.
#pragma once

#include <string>
#include <vector>

#include "core/doctor/diagnosis.h"
#include "tools/mapctl/commands.h"
#include "tools/mapctl/output.h"

namespace mapperd {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Diagnosis::Gap, check, reason)
}  // namespace mapperd

namespace mapperd::mapctl {

struct Examination : Diagnosis {
  Map map;                         // As LoadMap gives it: a dump without tables is not routed.
  std::vector<std::string> notes;  // From the daemon: worth knowing, but not faults.
};

// Reads --file, --tables and --node-name-map. `masters` names the nodes that may run the master SM.
absl::StatusOr<Examination> Examine(const Options& options,
                                    const std::vector<std::string>& masters = {});

}  // namespace mapperd::mapctl
