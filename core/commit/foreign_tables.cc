#include "core/commit/foreign_tables.h"

#include "core/routing/reachability.h"
#include "core/util/status_macros.h"

namespace mapperd {
namespace {

// A switch holds mapperd's routes if half of its routes match, and there are this many matches for
// each route that neither matches nor looks like a repair. Some engines leave many links unused, so
// most of their routes look like repairs.
constexpr std::uint64_t kMatchesPerUnexplained = 7;
// Reading a map from the store is slow. A longer search counts as inconclusive.
constexpr std::size_t kMaxMapsRead = 32;

// Compares tables with mapperd's routings, entry by entry.
class TableComparison {
 public:
  TableComparison(const Routes& lfts, const Fabric& fabric)
      : fabric_(fabric),
        graph_(fabric),
        lfts_(Align(lfts, fabric)),
        targets_(routing::TargetsOf(fabric, lfts_.destinations)),
        is_used_(graph_.channels()),
        matches_(targets_.size(), std::vector<Match>(graph_.rows())),
        reachability_(graph_) {
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      const Entries& entries = FindWorking(i);
      const std::vector<bool> carrying = reachability_.CarryingHostTraffic(entries, targets_[i]);
      for (Row row = 0; row < graph_.rows(); ++row) {
        if (carrying[row]) is_used_[graph_.At(row, entries[row])] = true;
      }
    }
  }

  void Add(const Routing& own) {
    Routes homes = own.routes;
    if (!own.homes.empty()) homes.columns = own.homes;
    homes = Align(homes, fabric_);
    const Routes routes = Align(own.routes, fabric_);
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      if (!targets_[i].is_host) continue;
      const Entries& home = *homes.columns[i];
      reachability_.Compute(home, targets_[i], [&](Row, routing::Channel channel) -> bool {
        return is_used_[channel];
      });
      for (Row row = 0; row < graph_.rows(); ++row) {
        const PortNum found = (*lfts_.columns[i])[row];
        if (found == home[row] || found == (*routes.columns[i])[row]) {
          matches_[i][row] = Match::kOwn;
        } else if (!reachability_.Reaches(row)) {
          matches_[i][row] = std::max(matches_[i][row], Match::kPossibleRepair);
        }
      }
    }
  }

  bool SeemsForeign() {
    std::vector<std::uint64_t> working(graph_.rows());
    std::vector<std::uint64_t> own(graph_.rows());
    std::vector<std::uint64_t> unexplained(graph_.rows());
    std::vector<Match> worst(graph_.rows());  // On the route from each switch.
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      if (!targets_[i].is_host) continue;
      const Entries& entries = FindWorking(i);
      worst[targets_[i].row] = Match::kOwn;
      for (const Row row : reachability_.reaching()) {
        if (row == targets_[i].row) continue;
        worst[row] = std::min(matches_[i][row], worst[graph_.To(graph_.At(row, entries[row]))]);
        if (graph_.Hosts(row) == 0) continue;
        ++working[row];
        own[row] += worst[row] == Match::kOwn;
        unexplained[row] += worst[row] == Match::kUnexplained;
      }
    }
    bool has_evidence = false;
    for (Row row = 0; row < graph_.rows(); ++row) {
      if (working[row] == 0) continue;
      if (2 * own[row] >= working[row] && own[row] >= kMatchesPerUnexplained * unexplained[row]) {
        return false;
      }
      has_evidence = true;
    }
    return has_evidence;
  }

 private:
  enum class Match : std::uint8_t { kUnexplained, kPossibleRepair, kOwn };

  const Entries& FindWorking(std::size_t column) {
    const Entries& entries = *lfts_.columns[column];
    reachability_.Compute(entries, targets_[column],
                          [&](Row, routing::Channel channel) { return graph_.IsUp(channel); });
    return entries;
  }

  const Fabric& fabric_;
  const routing::Graph graph_;
  const Routes lfts_;
  const std::vector<routing::Target> targets_;
  std::vector<bool> is_used_;                // By channel: a working host route crosses it.
  std::vector<std::vector<Match>> matches_;  // By column and row.
  routing::Reachability reachability_;
};

// Moved routes are counted only when an epoch is activated.
bool MayHaveMovedWorkingRoutes(const EpochRecord& record) {
  return record.routes.excess > 0 || record.install_state == InstallState::kCommitted;
}

}  // namespace

bool SeemsForeign(const Routes& lfts, const Map& map) {
  TableComparison comparison(lfts, map.fabric);
  comparison.Add(map.routing);
  return comparison.SeemsForeign();
}

absl::StatusOr<bool> IsForeignToHistory(const Routes& lfts, const Map& draft,
                                        std::span<const EpochRecord> newest_first,
                                        const std::function<absl::StatusOr<Map>(Epoch)>& map_at) {
  if (newest_first.empty()) return false;
  const auto installed =
      std::ranges::find(newest_first, InstallState::kInstalled, &EpochRecord::install_state);
  const std::size_t oldest =
      std::min<std::size_t>(installed - newest_first.begin(), newest_first.size() - 1);
  bool is_complete = installed != newest_first.end() || newest_first.back().epoch == Epoch{1};

  TableComparison comparison(lfts, draft.fabric);
  comparison.Add(draft.routing);
  std::size_t maps_read = 0;
  for (std::size_t i = oldest + 1; i-- > 0;) {
    if (i != oldest && (i == 0 || !MayHaveMovedWorkingRoutes(newest_first[i - 1]))) continue;
    if (++maps_read > kMaxMapsRead) return false;
    const absl::StatusOr<Map> map = map_at(newest_first[i].epoch);
    if (absl::IsNotFound(map.status())) return false;
    RETURN_IF_ERROR(map.status());
    // A map of observe mode is a copy of another engine's tables. It ends mapperd's earlier routes.
    is_complete |= map->mode == Mode::kObserve;
    if (map->mode == Mode::kRoute) comparison.Add(map->routing);
    if (!comparison.SeemsForeign()) return false;
  }
  return is_complete;
}

}  // namespace mapperd
