#include "mapperd/monitor/lft_reader.h"

#include <ranges>

#include "core/fabric/changes.h"
#include "core/util/check.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

// After a fault, the sentinels are read for kExpectedFor, at intervals that grow from kMinInterval,
// to learn when the master SM has rerouted.
constexpr Clock::duration kMinInterval = 250ms;
constexpr auto kMaxSweepWait = 4s;
constexpr auto kExpectedFor = 64s;
constexpr std::size_t kMaxSuspectsPerProbe = 3;

// Copies one block, and returns whether it differed. LIDs past a table's end have no route.
bool CopyBlock(const Table& from, std::size_t block, Table& to) {
  bool differs = false;
  for (std::size_t lid = block * kLidsPerBlock; lid < (block + 1) * kLidsPerBlock; ++lid) {
    const PortNum port = lid < from.by_lid.size() ? from.by_lid[lid] : kNoRoute;
    if (port == (lid < to.by_lid.size() ? to.by_lid[lid] : kNoRoute)) continue;
    to.by_lid.resize(std::max(to.by_lid.size(), lid + 1), kNoRoute);
    to.by_lid[lid] = port;
    differs = true;
  }
  return differs;
}

}  // namespace

void LftReader::ExpectNewTables() {
  expected_since_ = Clock::now();
  probe_at_ = std::min(probe_at_, expected_since_);
  may_read_all_ = true;
}

void LftReader::AddSuspect(Guid node) {
  suspects_[node] = {};
  ExpectNewTables();
}

// Returns the suspects that have waited longest, and one more switch, far from the previous choice.
std::vector<Guid> LftReader::ChooseSentinels() {
  const Fabric& seen = *monitor_.seen();
  std::erase_if(suspects_, [&](const auto& suspect) { return !seen.RowOf(suspect.first); });
  std::set<Guid> chosen;
  for (std::size_t i = 0; i < std::min(kMaxSuspectsPerProbe, suspects_.size()); ++i) {
    const auto next = std::ranges::min_element(suspects_, {}, [&](const auto& one) {
      return chosen.contains(one.first) ? kNever : one.second;
    });
    next->second = Clock::now();
    chosen.insert(next->first);
  }
  constexpr std::size_t kStride = 7919;  // A prime, so that each switch has its turn.
  if (!seen.switches().empty()) {
    chosen.insert(seen.switches()[++turn_ * kStride % seen.switches().size()]);
  }
  return {chosen.begin(), chosen.end()};
}

LftReader::BlockSet LftReader::Read(std::span<const Guid> switches, const BlockSet& blocks) {
  BlockSet differing;
  for (Table& read : monitor_.ReadTables(switches, {blocks.begin(), blocks.end()})) {
    auto held = std::ranges::lower_bound(tables_, read.node, {}, &Table::node);
    if (held == tables_.end() || held->node != read.node) {
      held = tables_.insert(held, {.node = read.node, .complete = false});
    }
    // A stalled switch takes no Set either, so its table is most likely still the one that was last
    // read. The monitor reports the switch, and it stays a suspect until it answers.
    if (!read.complete && held->complete && monitor_.IsSilent(read.node)) {
      suspects_.try_emplace(read.node);
      continue;
    }
    if (!read.complete || !held->complete) {
      // After a failed read the table is incomplete, until all of it has been read again.
      is_stale_ |= held->complete || (blocks.empty() && read != *held);
      if (blocks.empty()) {
        *held = std::move(read);
      } else {
        held->complete = false;
      }
      if (!held->complete) suspects_.try_emplace(held->node);
      continue;
    }
    const std::size_t lids = std::max(read.by_lid.size(), held->by_lid.size());
    for (std::uint16_t block = 0; block * std::size_t{kLidsPerBlock} < lids; ++block) {
      const bool was_read = blocks.empty() || blocks.contains(block);
      if (was_read && CopyBlock(read, block, *held)) differing.insert(block);
    }
  }
  is_stale_ |= !differing.empty();
  return differing;
}

bool LftReader::Probe() {
  const Clock::time_point start = Clock::now();
  // Do not read LFTs while the master is writing them, unless its sweeps go on for too long.
  waiting_since_ = std::min(waiting_since_, start);
  if (monitor_.IsMasterBusy() && start < waiting_since_ + kMaxSweepWait) {
    not_before_ = start + kMinInterval;
    return false;
  }
  waiting_since_ = kNever;

  const std::uint64_t before = monitor_.probes_sent();
  const BlockSet blocks = Read(ChooseSentinels());
  not_before_ = start + monitor_.budget().lft_reads.TimeFor(monitor_.probes_sent() - before);
  // If the routes are broken and no sentinel has changed, our copy of another LFT may be stale. So
  // read every LFT, once.
  const bool reads_all =
      blocks.empty() && std::exchange(is_broken_, false) && std::exchange(may_read_all_, false);
  if (reads_all || !blocks.empty()) {
    Read(monitor_.seen()->switches(), blocks);
    // Reading all the switches may take at most a quarter of the time.
    not_before_ = std::max(not_before_, Clock::now() + 3 * (Clock::now() - start));
  }
  if (!blocks.empty()) {
    expected_since_ = Clock::now();
    monitor_.SampleAllTables();
  }

  const Clock::duration waited = Clock::now() - expected_since_;
  probe_at_ = Clock::now() + std::clamp<Clock::duration>(waited / 4, kMinInterval, kExpectedFor);
  if (waited >= kExpectedFor) {
    suspects_.clear();
    for (const Table& table : tables_) {
      if (!table.complete || monitor_.IsSilent(table.node)) suspects_.try_emplace(table.node);
    }
    if (suspects_.empty()) probe_at_ = kNever;
  }
  return is_stale_;
}

void LftReader::FillRoutes(const Map& map, Map& next, std::string& cause) {
  MAPPERD_CHECK(monitor_.seen() != nullptr);
  const Fabric& seen = *monitor_.seen();
  is_stale_ |=
      std::erase_if(tables_, [&](const Table& table) { return !seen.RowOf(table.node); }) > 0;
  const bool is_first = tables_.empty();
  std::vector<Guid> unread;
  std::ranges::set_difference(seen.switches(), tables_ | std::views::transform(&Table::node),
                              std::back_inserter(unread));
  Read(unread);
  if (!unread.empty()) ExpectNewTables();
  is_stale_ |= !unread.empty();

  // When a cable comes or goes, the switches at its ends are the likeliest to get new LFTs.
  for (const FabricChange& change :
       is_first ? std::vector<FabricChange>() : Changes(map.fabric, next.fabric)) {
    if (!change.peer || change.kind == FabricChange::Kind::kLinkForgotten) continue;
    for (const Guid end : {change.port.node, change.peer->node}) {
      if (seen.RowOf(end)) AddSuspect(end);
    }
  }

  Routes& routes = next.routing.routes;
  routes = Align(routes_, next.fabric);
  std::vector<Lid> lids = LidsOf(next.fabric, routes.destinations);
  const bool has_new_tables = std::exchange(is_stale_, false);
  if (has_new_tables || lids != lids_ || routes.destinations != routes_.destinations) {
    // Keep sharing the unchanged columns with the previous epoch.
    const Routes old = Align(map.routing.routes, next.fabric);
    routes = RoutesFromTables(next.fabric, tables_);
    for (std::size_t i = 0; i < routes.columns.size(); ++i) {
      if (SameColumn(routes.columns[i], old.columns[i])) routes.columns[i] = old.columns[i];
    }
  }
  if (has_new_tables && !is_first) {
    is_broken_ = verifier_.Check(next.fabric, routes).hosts.unreachable > 0;
  }
  routes_ = routes;
  lids_ = std::move(lids);
  if (routes != map.routing.routes && next.fabric == map.fabric && next.policy == map.policy) {
    cause = "the switches' tables changed";
  }
}

}  // namespace mapperd
