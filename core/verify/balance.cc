#include "core/verify/balance.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "core/fabric/paths.h"
#include "core/util/check.h"
#include "core/verify/wiring.h"

namespace mapperd {
namespace {

constexpr std::size_t kPatterns = 200;
constexpr std::size_t kPatternsPerJob = 25;
constexpr std::uint64_t kSeed = 1;

struct ScoredHost {
  Row row = 0;
  PortNum switch_port{};
  const PortNum* entries = nullptr;  // Toward its first LID.
};

// The numbers below `count` in a random order. std::shuffle differs between standard libraries.
std::vector<std::uint32_t> Shuffled(std::size_t count, std::uint64_t seed) {
  std::vector<std::uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::mt19937_64 random(seed);
  for (; count > 1; --count) std::swap(numbers[count - 1], numbers[random() % count]);
  return numbers;
}

// If the route delivers, appends its channels to `path` and returns true.
bool AppendRoute(const verify::Wiring& wiring, Row row, const ScoredHost& to,
                 std::vector<verify::ChannelId>& path) {
  const std::size_t start = path.size();
  while (row != verify::kNoRow && path.size() - start < wiring.rows()) {
    if (row == to.row && to.entries[row] == to.switch_port) return true;
    path.push_back(wiring.IdOf(row, to.entries[row]));
    row = wiring[path.back()].to;
  }
  path.resize(start);
  return false;
}

struct Pattern {
  std::vector<std::uint32_t> senders;    // For each host, the host that sends to it.
  std::vector<verify::ChannelId> paths;  // The channels of each delivered flow in turn.
  std::vector<std::uint32_t> path_ends;
};

// A host's column is seldom in the CPU cache, so each column is used for several patterns at once.
void FindPaths(const verify::Wiring& wiring, std::span<const ScoredHost> hosts,
               std::span<Pattern> patterns) {
  for (std::size_t to = 0; to < hosts.size(); ++to) {
    for (auto& [senders, paths, path_ends] : patterns) {
      if (senders[to] == to || AppendRoute(wiring, hosts[senders[to]].row, hosts[to], paths)) {
        path_ends.push_back(paths.size());
      }
    }
  }
}

double MeanShare(const verify::Wiring& wiring, const Pattern& pattern) {
  std::vector<std::uint32_t> load(wiring.channels());
  for (const verify::ChannelId channel : pattern.paths) ++load[channel];
  double sum = 0;
  std::size_t hop = 0;
  for (const std::size_t end : pattern.path_ends) {
    std::uint32_t busiest = 1;
    for (; hop < end; ++hop) busiest = std::max(busiest, load[pattern.paths[hop]]);
    sum += 1.0 / busiest;
  }
  return sum / pattern.senders.size();
}

// The mean over `count` patterns. `senders_of(i)` returns the senders of pattern i.
template <typename SendersOf>
double Score(const verify::Wiring& wiring, std::span<const ScoredHost> hosts, std::size_t count,
             ParallelFor parallel, SendersOf senders_of) {
  std::vector<double> scores(count);
  parallel((count + kPatternsPerJob - 1) / kPatternsPerJob, [&](std::size_t job) {
    const std::size_t first = job * kPatternsPerJob;
    std::vector<Pattern> patterns(std::min(kPatternsPerJob, count - first));
    for (std::size_t i = 0; i < patterns.size(); ++i) patterns[i].senders = senders_of(first + i);
    FindPaths(wiring, hosts, patterns);
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      scores[first + i] = MeanShare(wiring, patterns[i]);
    }
  });
  return std::accumulate(scores.begin(), scores.end(), 0.0) / count;
}

}  // namespace

Balance ScoreBalance(const Fabric& fabric, const Routes& routes, ParallelFor parallel) {
  MAPPERD_CHECK(IsAligned(routes, fabric));
  std::vector<ScoredHost> hosts;
  for (const EndPort* end : HostsInLeafOrder(fabric)) {
    if (!end->present) continue;
    hosts.push_back(
        {*end->row, end->switch_port, routes.columns[*routes.IndexOf({end->guid})]->data()});
  }
  if (hosts.size() < 2) return {};

  const verify::Wiring wiring(fabric);
  const std::vector<std::uint32_t> shifts = Shuffled(hosts.size() - 1, kSeed);  // Each minus one.
  const auto permutation = [&](std::size_t i) { return Shuffled(hosts.size(), kSeed + 1 + i); };
  const auto shift = [&](std::size_t i) {
    std::vector<std::uint32_t> senders(hosts.size());
    std::iota(senders.begin(), senders.end(), 0);
    std::ranges::rotate(senders, senders.end() - (shifts[i] + 1));
    return senders;
  };
  return {.random = Score(wiring, hosts, kPatterns, parallel, permutation),
          .shift = Score(wiring, hosts, std::min(kPatterns, shifts.size()), parallel, shift)};
}

}  // namespace mapperd
