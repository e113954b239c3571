// What the benchmarks share.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "core/fabric/fabric.h"

namespace mapperd::test {

class Site;

inline constexpr std::chrono::minutes kPatience{10};
inline constexpr char kFtreeWithCache[] = "routing_engine ftree\nuse_ucast_cache TRUE\n";

// Starts OpenSM with `engine` as its settings, or with mapperd routing if that is empty, and waits
// until the fabric is up.
void BringUp(Site& site, const std::string& engine);

// A generated fabric, a dump, or one of the real sites' dumps by its file name.
Fabric BenchFabric(const std::string& name);

// The body of main(): measures each fabric that is named, or else each default.
int ForEachFabric(const std::vector<std::string>& named, const std::vector<std::string>& defaults,
                  const std::function<void(const std::string&)>& measure);

double CpuSeconds(pid_t pid);
double Median(std::vector<double> values);
inline double Seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace mapperd::test
