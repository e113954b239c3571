// What the benchmarks share.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "core/fabric/map.h"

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

// For the epochs whose cause starts so, prints the median of each step, and of the blocks and
// waves.
void PrintSteps(const std::vector<EpochRecord>& history, std::string_view cause);

double CpuSeconds(pid_t pid);
double Median(std::vector<double> values);
inline double Seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace mapperd::test
