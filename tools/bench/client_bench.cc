// What a rank pays for the map, beside asking the real SA on the same simulated fabric.
// usage: bench-client [FABRIC...]
#include <numeric>
#include <random>
#include <sstream>

#include "core/fabric/pruning.h"
#include "fmt/core.h"
#include "mapclient.hpp"
#include "tools/bench/bench.h"
#include "tools/sim/faults.h"
#include "tools/sim/site.h"

namespace mapperd::test {
namespace {

constexpr int kRuns = 21;
constexpr std::size_t kSaQueries = 1000;

struct Peer {
  std::string name;
  std::uint64_t port = 0;
};

std::vector<double> NumbersIn(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<double>(stream), {}};
}

double Microseconds(const auto& work) {
  const Clock::time_point start = Clock::now();
  work();
  return 1e6 * Seconds(Clock::now() - start);
}

class Bench {
 public:
  explicit Bench(const std::string& fabric) : site_(BenchFabric(fabric)) {
    site_.BringUp();
    site_.WaitForMap("the manager's rules", [](const Map& map) { return !!map.paths.rules; });
    const mapclient::Snapshot map = Open();
    for (std::uint32_t host = 0; host < map.Info()->hosts; ++host) {
      peers_.push_back({map.Host(host)->name, map.Port(host)->guid});
    }
    std::ranges::shuffle(peers_, random_);
  }

  void FirstLookUp() const {
    std::array<std::vector<double>, 4> figures;
    for (int run = 0; run < kRuns; ++run) {
      const std::vector<double> numbers =
          NumbersIn(Must(OutputOf({{Built("test-bin/first-lookup"), Built("lib/libmapclient.so"),
                                    peers_[run % peers_.size()].name, peers_.back().name},
                                   {{"MAPPERD_RUN_DIR", site_.run_dir()}}})));
      for (std::size_t i = 0; i < figures.size(); ++i) figures[i].push_back(numbers.at(i));
    }
    fmt::print("  open and first path    {:6.0f} µs, {:.0f} kB private\n", Median(figures[2]),
               Median(figures[3]));
    fmt::print("  loading the library    {:6.0f} µs, {:.0f} kB private, with the C++ runtime\n",
               Median(figures[0]), Median(figures[1]));
  }

  // Random pairs, so that the processor's caches help little.
  void Paths(std::string_view when) {
    std::vector<std::pair<std::uint64_t, std::uint64_t>> pairs(200'000);
    for (auto& pair : pairs) {
      pair = {peers_[random_() % peers_.size()].port, peers_[random_() % peers_.size()].port};
    }
    std::vector<std::string> argv = {Built("test-bin/sa-queries")};
    for (const auto& [from, to] : std::span(pairs).first(kSaQueries)) {
      argv.insert(argv.end(), {std::to_string(from), std::to_string(to)});
    }
    Simulator& simulator = site_.simulator();
    const double asked =
        Median(NumbersIn(Must(OutputOf(Must(simulator.At(HostOf(site_.fabric()), argv))))));
    const mapclient::Snapshot map = Open();
    std::vector<double> times(kRuns);
    for (double& time : times) {
      time = Microseconds([&] {
               for (const auto& [from, to] : pairs) RequirePath(map, from, to);
             }) /
             pairs.size();
    }
    fmt::print("  a path, {:<14} {:6.3f} µs; the SA {:.0f} µs, {:.0f} times as long\n", when,
               Median(times), asked, asked / Median(times));
  }

  // With a new snapshot each time, so page faults and checksums count as they do for a new rank.
  void AllPeers() const {
    for (std::size_t wanted = 100; wanted < 3 * peers_.size(); wanted *= 3) {
      const std::size_t count = std::min(wanted, peers_.size());
      std::vector<std::string> names(count);
      std::ranges::transform(std::span(peers_).first(count), names.begin(), &Peer::name);
      std::vector<double> cold, warm;
      for (int run = 0; run < kRuns; ++run) {
        const mapclient::Snapshot map = Open();
        const auto resolve = [&] {
          for (const mapc_place& place : map.Places(names).value()) {
            RequirePath(map, peers_[0].port, map.Port(place.host)->guid);
          }
        };
        cold.push_back(Microseconds(resolve));
        warm.push_back(Microseconds(resolve));
      }
      fmt::print("  {:6} peers           {:6.0f} µs, {:.2f} µs each; again {:.2f} µs each\n", count,
                 Median(cold), Median(cold) / count, Median(warm) / count);
    }
  }

  // Among all hosts, near those of a scattered job.
  void Pick() const {
    const mapclient::Snapshot map = Open();
    for (const std::size_t share : {1000, 10, 2}) {
      const std::size_t count = std::max<std::size_t>(peers_.size() / share, 1);
      std::vector<std::uint32_t> near(count);
      for (std::size_t i = 0; i < count; ++i) near[i] = map.FindName(peers_[i].name).value();
      std::vector<double> times(kRuns);
      for (double& time : times) time = Microseconds([&] { Open().Pick(count, near).value(); });
      fmt::print("  pick {0:5} near {0:<5}  {1:6.0f} µs, with opening the map\n", count,
                 Median(times));
    }
  }

  void CutACable() {
    const std::array cable = {SwitchCables(site_.fabric()).front()};
    Must(site_.simulator().Unlink(cable[0]));
    site_.Settle(WithoutLinks(site_.fabric(), cable));
  }

 private:
  mapclient::Snapshot Open() const {
    return mapclient::Snapshot::Open(site_.run_dir().c_str()).value();
  }
  static void RequirePath(const mapclient::Snapshot& map, std::uint64_t from, std::uint64_t to) {
    if (!map.Path(from, to).value().exact) throw std::runtime_error("a path is not exact");
  }

  Site site_;
  std::mt19937_64 random_{1};
  std::vector<Peer> peers_;
};

}  // namespace
}  // namespace mapperd::test

int main(int argc, char** argv) {
  using namespace mapperd::test;
  return ForEachFabric({argv + 1, argv + argc}, {"ft3-11664"}, [](const std::string& fabric) {
    fmt::print("{}\n", fabric);
    Bench bench(fabric);
    bench.FirstLookUp();
    bench.Paths("whole");
    bench.AllPeers();
    bench.Pick();
    bench.CutACable();
    bench.Paths("after a cut");
  });
}
