// bench-route [FABRIC]: routing and verifying from nothing, beside OpenSM's ftree on ibsim.

#include <sys/resource.h>

#include "absl/time/time.h"
#include "common/base/threads.h"
#include "core/routing/router.h"
#include "core/verify/verifier.h"
#include "fmt/core.h"
#include "tools/bench/bench.h"
#include "tools/sim/site.h"

namespace mapperd::test {
namespace {

// When OpenSM logged the first line that holds `text`: "Dec 31 10:58:54 239893 ...".
absl::Time TimeOf(const std::string& log, std::string_view text) {
  const std::size_t at = log.find(text);
  if (at == std::string::npos) throw std::runtime_error("OpenSM never logged " + std::string(text));
  std::string stamp = log.substr(log.rfind('\n', at) + 1, 22);
  stamp[15] = '.';
  absl::Time time;
  if (!absl::ParseTime("%b %d %H:%M:%E*S", stamp, &time, nullptr)) throw std::runtime_error(stamp);
  return time;
}

void Measure(const std::string& name) {
  const Fabric fabric = BenchFabric(name);
  std::vector<double> seconds;
  for (int run = 0; run < 5; ++run) {
    const Clock::time_point start = Clock::now();
    const Routing routing = RouteFabric(fabric, ParallelForOnCores);
    if (!Verify(fabric, routing.routes, ParallelForOnCores).Safe())
      throw std::runtime_error("unsafe");
    seconds.push_back(Seconds(Clock::now() - start));
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);

  // ftree logs its first line after it has ranked the switches, and its last before any block is
  // answered, so this leaves out discovery and the writes.
  Site site(fabric);
  OpenSm& opensm = site.StartOpenSm("routing_engine ftree,no_fallback\n");
  Must(opensm.WaitForLog("ftree tables configured", 1, std::chrono::minutes(10)));
  const std::string log = opensm.Log();
  const double ftree = absl::ToDoubleSeconds(TimeOf(log, "ftree tables configured") -
                                             TimeOf(log, "General fabric topology info"));
  fmt::print("{}: route and verify {:.3f} s in {} MB; ftree {:.2f} s; {:.1f} times faster\n", name,
             Median(seconds), usage.ru_maxrss / 1000, ftree, ftree / Median(seconds));
}

}  // namespace
}  // namespace mapperd::test

int main(int argc, char** argv) {
  return mapperd::test::ForEachFabric({argv + 1, argv + argc}, {"ft3-11664"},
                                      mapperd::test::Measure);
}
