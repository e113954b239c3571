// What the benchmarks share.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "mapperd/fabric/fabric.h"
#include "mapperd/host/clock.h"

namespace mapperd::test {

// A generated fabric, a dump, or one of the real sites' dumps by its file name.
Fabric BenchFabric(const std::string& name);

// The body of main(): measures each fabric that is named, or else each default.
int ForEachFabric(const std::vector<std::string>& named, const std::vector<std::string>& defaults,
                  const std::function<void(const std::string&)>& measure);

double Median(std::vector<double> values);
inline double Seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace mapperd::test
