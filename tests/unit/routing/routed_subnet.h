// A subnet whose switches hold tables, routed by the real MapDrafter and the real planner. Every
// commit succeeds at once. Each map and each plan is checked as it is made.
#pragma once

#include <set>
#include <vector>

#include "core/commit/map_drafter.h"
#include "core/fabric/admin_change.h"
#include "core/verify/verifier.h"

namespace mapperd::test {

class RoutedSubnet {
 public:
  // The daemon runs on the last host. The parts of `whole` that `off` names are plugged in later.
  explicit RoutedSubnet(Fabric whole, std::set<Guid> off = {}, std::set<PortId> cut = {});

  // These change the hardware. The daemon sees the changes at the next Update(). A link that comes
  // up stays in Init until Activate().
  void Cut(PortId cable) { cut_.insert(cable); }
  void Plug(PortId cable) { cut_.erase(cable); }
  void Bounce(PortId cable) { active_.erase(cable); }
  void PowerOff(Guid node);
  void PowerOn(Guid node) { off_.erase(node); }
  void PlugEverything();
  Guid Replace(Guid node);  // Gives a switch new GUIDs and a blank table. Returns the node GUID.

  void StopSm() { is_sm_up_ = false; }  // Nothing is installed or activated until StartSm().
  void StartSm();
  void RestartDaemon();
  void PruneHistory() { history_.erase(history_.begin(), history_.end() - 1); }
  void SetTables(Routes tables) { tables_ = std::move(tables); }
  void MarkUnhealthy(std::set<PortId> ports) { drafter_->SetUnhealthyPorts(std::move(ports)); }

  // Drafts, commits and installs a map. Only the first `max_waves` waves are written.
  void Update(std::size_t max_waves = SIZE_MAX);
  void Activate();
  // Updates, activates the links, lets every hold-down end, and makes every improvement.
  void Settle();
  void Apply(const AdminChange& change);

  const Fabric& whole() const { return whole_; }
  const Map& map() const { return *maps_.committed(); }
  Guid head_switch() const;
  const std::set<PortId>& cut() const { return cut_; }
  bool is_sm_up() const { return is_sm_up_; }
  bool HoldsMap() const;  // Every switch that can be reached has the map's entries.
  std::uint64_t stranded() { return drafter_->improver().stranded(); }
  std::uint64_t paused() const { return paused_; }  // By all the plans so far.
  int CountEpochs(std::string_view cause) const;    // Those whose cause contains this text.

 private:
  struct Stored {
    EpochRecord record;
    commit::MapPtr map;
  };

  Fabric Seen();
  void ReadSnapshot(const Fabric& seen);
  void AnswerHistory(const Map& draft);
  void Commit(const std::shared_ptr<Map>& next, EpochRecord record, std::size_t max_waves);
  void Install(std::size_t max_waves);

  Fabric whole_;
  std::set<Guid> off_;
  std::set<PortId> cut_;
  std::set<PortId> active_;
  Routes tables_;
  std::uint64_t last_guid_ = 0;
  std::uint64_t paused_ = 0;

  bool is_sm_up_ = true;
  bool has_new_connection_ = false;
  std::uint64_t snapshots_ = 0;
  Instant now_;
  std::optional<commit::MapDrafter> drafter_;
  commit::MapTracker maps_;
  std::vector<Stored> history_;  // Oldest first.
  Verifier verifier_;
};

}  // namespace mapperd::test
