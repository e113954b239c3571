#include "mapperd/verify/balance.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <span>

#include "mapperd/fabric/paths.h"
#include "mapperd/verify/wiring.h"

namespace mapperd {
namespace {

constexpr std::size_t kPatterns = 200;
constexpr std::uint64_t kSeed = 1;

struct Host {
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

// Appends the channels of the route to `path`, if it delivers.
bool AppendRoute(const verify::Wiring& wiring, Row row, const Host& to,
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

// The mean share of a flow when host i is sent to by host `senders[i]`.
double ScorePattern(const verify::Wiring& wiring, std::span<const Host> hosts,
                    std::span<const std::uint32_t> senders) {
  std::vector<verify::ChannelId> paths;
  std::vector<std::size_t> path_ends;
  for (std::size_t to = 0; to < hosts.size(); ++to) {
    if (senders[to] == to || AppendRoute(wiring, hosts[senders[to]].row, hosts[to], paths)) {
      path_ends.push_back(paths.size());
    }
  }
  std::vector<std::uint32_t> load(wiring.channels());
  for (const verify::ChannelId channel : paths) ++load[channel];
  double sum = 0;
  std::size_t hop = 0;
  for (const std::size_t end : path_ends) {
    std::uint32_t busiest = 1;
    for (; hop < end; ++hop) busiest = std::max(busiest, load[paths[hop]]);
    sum += 1.0 / busiest;
  }
  return sum / hosts.size();
}

double Mean(std::span<const double> scores) {
  return std::accumulate(scores.begin(), scores.end(), 0.0) / scores.size();
}

}  // namespace

Balance ScoreBalance(const Fabric& fabric, const Routes& routes, ParallelFor parallel) {
  std::vector<Host> hosts;
  for (const EndPort* end : HostsInLeafOrder(fabric)) {
    if (!end->present) continue;
    hosts.push_back(
        {*end->row, end->switch_port, routes.columns[*routes.IndexOf({end->guid})]->data()});
  }
  if (hosts.size() < 2) return {};

  const verify::Wiring wiring(fabric);
  const std::vector<std::uint32_t> shifts = Shuffled(hosts.size() - 1, kSeed);  // Each less one.
  std::vector<double> random(kPatterns);
  std::vector<double> shift(std::min(kPatterns, shifts.size()));
  parallel(kPatterns, [&](std::size_t pattern) {
    std::vector<std::uint32_t> senders = Shuffled(hosts.size(), kSeed + 1 + pattern);
    random[pattern] = ScorePattern(wiring, hosts, senders);
    if (pattern >= shift.size()) return;
    std::iota(senders.begin(), senders.end(), 0);
    std::ranges::rotate(senders, senders.end() - (shifts[pattern] + 1));
    shift[pattern] = ScorePattern(wiring, hosts, senders);
  });
  return {.random = Mean(random), .shift = Mean(shift)};
}

}  // namespace mapperd
