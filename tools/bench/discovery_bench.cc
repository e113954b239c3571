// bench-discovery [FABRIC [WINDOW...]]
//
// Times a full discovery beside ibnetdiscover's, in turns on one ibsim. Each is a whole process
// that ends by printing what it found. FABRIC is a dump, or a generated fabric such as ft3-11664.
#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "core/formats/dump.h"
#include "fmt/core.h"
#include "mapperd/discovery/transport.h"
#include "tools/bench/bench.h"
#include "tools/sim/site.h"

namespace mapperd::test {
namespace {

constexpr int kRuns = 5;

struct Contender {
  std::string name;
  std::vector<std::string> argv;
  std::vector<double> seconds;
};

void Compare(const std::string& name, const std::vector<std::string>& windows) {
  const Fabric fabric = BenchFabric(name);
  const std::unique_ptr<Simulator> simulator = Must(Simulator::Start(fabric));
  std::vector<Contender> contenders = {{"ibnetdiscover", {"ibnetdiscover"}}};
  for (const std::string& window : windows) {
    contenders.push_back(
        {"mapperd, window " + window,
         {Built("test-bin/mapperd-probe"), "open - 0 " + window, "discover", "dump"}});
  }

  for (int run = 0; run < kRuns; ++run) {
    for (Contender& contender : contenders) {
      const Command command = Must(simulator->At(HostOf(fabric), contender.argv));
      const auto start = std::chrono::steady_clock::now();
      const std::string dump = Must(OutputOf(command));
      const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
      contender.seconds.push_back(took.count());
      if (Count(Must(ParseDump(contender.name, dump))) != Count(fabric)) {
        throw std::runtime_error(contender.name + " did not find the whole fabric");
      }
    }
  }

  fmt::print("{}: {} switches, {} adapters; median and range of {} runs\n", name,
             Count(fabric).switches, Count(fabric).adapters, kRuns);
  for (Contender& contender : contenders) {
    std::ranges::sort(contender.seconds);
    const double median = contender.seconds[kRuns / 2];
    fmt::print("  {:<20} {:7.3f} s ({:.3f} to {:.3f})  {:.2f} times as fast\n", contender.name,
               median, contender.seconds.front(), contender.seconds.back(),
               contenders.front().seconds[kRuns / 2] / median);
  }
}

}  // namespace
}  // namespace mapperd::test

int main(int argc, char** argv) {
  std::vector<std::string> windows(argv + std::min(argc, 2), argv + argc);
  if (windows.empty()) windows = {std::to_string(mapperd::ProbeOptions{}.window)};
  return mapperd::test::ForEachFabric(
      {argv + 1, argv + std::min(argc, 2)}, {"ft2-648", "selene-compute-hdr.ibnet", "ft3-11664"},
      [&](const std::string& name) { mapperd::test::Compare(name, windows); });
}
