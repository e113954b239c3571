#include "tests/unit/routing/routed_subnet.h"

#include "absl/strings/str_join.h"
#include "core/commit/decide.h"
#include "core/commit/foreign_tables.h"
#include "core/commit/safe_waves.h"
#include "core/fabric/paths.h"
#include "core/fabric/pruning.h"
#include "core/verify/disturbance.h"
#include "gtest/gtest.h"
#include "tools/sim/faults.h"

namespace mapperd::test {

RoutedSubnet::RoutedSubnet(Fabric whole, std::set<Guid> off, std::set<PortId> cut)
    : whole_(std::move(whole)), off_(std::move(off)), cut_(std::move(cut)) {
  maps_.SetLocalMaster(true);
  RestartDaemon();
  Settle();
}

Guid RoutedSubnet::head_switch() const {
  return whole_.switches()[*HostsInLeafOrder(whole_).back()->row];
}

void RoutedSubnet::PowerOff(Guid node) {
  off_.insert(node);
  std::vector<Guid> others = tables_.switches;
  std::erase(others, node);
  tables_ = Align(tables_, others, tables_.destinations);
}

void RoutedSubnet::PlugEverything() {
  cut_.clear();
  off_.clear();
}

Guid RoutedSubnet::Replace(Guid node) {
  // Every other new GUID sorts before all the old ones, which reverses the ends of its cables.
  ++last_guid_;
  const Guid guid{last_guid_ % 2 == 1 ? last_guid_ : ~last_guid_};
  std::vector<Node> nodes(whole_.nodes().begin(), whole_.nodes().end());
  const auto renamed = [&](PortId end) { return end.node == node ? PortId{guid, end.port} : end; };
  for (std::set<PortId>* cables : {&cut_, &active_}) {
    for (const PortId end : std::exchange(*cables, {})) {
      const PortId peer = *whole_.Find(end)->peer;
      if (cables == &active_ && (end.node == node || peer.node == node)) continue;
      cables->insert(std::min(renamed(end), renamed(peer)));
    }
  }
  for (Node& each : nodes) {
    if (each.guid == node) each.guid = each.ports[0].guid = guid;
    for (Port& port : each.ports) {
      if (port.peer) port.peer = renamed(*port.peer);
    }
  }
  whole_ = Fabric(std::move(nodes));
  off_.erase(node);
  return guid;
}

void RoutedSubnet::StartSm() {
  is_sm_up_ = true;
  has_new_connection_ = true;
}

void RoutedSubnet::RestartDaemon() {
  drafter_.emplace(commit::MapDrafter::Options{.hold_down = std::chrono::seconds(1),
                                               .forget_after = std::chrono::days(30)});
  drafter_->Restart(maps_.base());
  has_new_connection_ = true;
}

Fabric RoutedSubnet::Seen() {
  const Fabric powered = WithoutNodes(WithoutLinks(whole_, std::vector(cut_.begin(), cut_.end())),
                                      std::vector(off_.begin(), off_.end()));
  std::erase_if(active_, [&](PortId cable) {
    const Port* port = powered.Find(cable);
    return !port || !port->peer;
  });
  const Fabric reached = ReachableFrom(powered, whole_.Find(head_switch())->ports[0].guid);
  std::vector<Node> nodes(reached.nodes().begin(), reached.nodes().end());
  for (Node& node : nodes) {
    for (std::size_t number = 1; node.IsSwitch() && number < node.ports.size(); ++number) {
      Port& port = node.ports[number];
      if (port.peer && reached.RowOf(port.peer->node) &&
          !active_.contains(
              std::min(PortId{node.guid, static_cast<PortNum>(number)}, *port.peer))) {
        port.state = PortState::kInit;
      }
    }
  }
  return Fabric(std::move(nodes));
}

// The plug-in reads the tables when it connects, and when a switch comes within reach again.
void RoutedSubnet::ReadSnapshot(const Fabric& seen) {
  const bool has_rejoined = std::ranges::any_of(seen.switches(), [&](Guid node) {
    const Node* known = map().fabric.Find(node);
    return known && known->absent_since;
  });
  if (!is_sm_up_ || !(std::exchange(has_new_connection_, false) || has_rejoined)) return;
  maps_.snapshot() = commit::PendingSnapshot{.id = ++snapshots_, .routes = Align(tables_, seen)};
}

void RoutedSubnet::AnswerHistory(const Map& draft) {
  std::vector<EpochRecord> records;
  for (std::size_t i = history_.size(); i-- > 0;) records.push_back(history_[i].record);
  const auto map_at = [&](Epoch epoch) -> absl::StatusOr<Map> {
    return *history_[Raw(epoch) - Raw(history_[0].record.epoch)].map;
  };
  maps_.snapshot()->is_foreign =
      IsForeignToHistory(maps_.snapshot()->routes, draft, records, map_at).value();
}

void RoutedSubnet::Update(std::size_t max_waves) {
  const Fabric seen = Seen();
  ReadSnapshot(seen);
  const commit::MapDrafter::Inputs inputs{.maps = maps_, .seen = seen, .now = {now_, Time()}};
  commit::Event event = drafter_->DraftForCommit(inputs).value();
  if (const auto* needed = std::get_if<commit::HistoryNeeded>(&event)) {
    AnswerHistory(*needed->draft);
    event = drafter_->DraftForCommit(inputs).value();
  }
  auto& draft = std::get<commit::FabricDrafted>(event);
  Commit(draft.map, std::move(draft.record), max_waves);
  drafter_->NoteNewCables(now_);
}

void RoutedSubnet::Commit(const std::shared_ptr<Map>& next, EpochRecord record,
                          std::size_t max_waves) {
  const Report report = verifier_.Check(next->fabric, next->routing.routes);
  EXPECT_TRUE(report.Safe()) << absl::StrJoin(Describe(next->fabric, report), "\n");
  if (*next != map()) {
    record.epoch = next->epoch = Epoch{Raw(map().epoch) + 1};
    record.routes = Compare(map().fabric, map().routing.routes, next->fabric, next->routing.routes);
    record.install_state = InstallState::kActivated;
    history_.push_back({std::move(record), next});
    maps_.Commit(next);
  }
  maps_.MarkReconciled(snapshots_);
  drafter_->improver().OnMapAccepted(now_);
  if (is_sm_up_) Install(max_waves);
}

void RoutedSubnet::Install(std::size_t max_waves) {
  const Fabric& fabric = map().fabric;
  // Like the plug-in, this believes that switches out of reach hold the map.
  Routes from = Align(tables_, fabric);
  std::vector<Write> unreachable = Difference(from, map().routing.routes);
  std::erase_if(unreachable, [&](Write write) { return !fabric.SwitchAt(write.row).absent_since; });
  from = mapperd::Apply(from, unreachable);

  const Waves waves = PlanWaves(fabric, from, map().routing);
  const absl::Status checked = CheckPlan(verifier_, from, map(), waves);
  EXPECT_TRUE(checked.ok()) << checked;
  paused_ += waves.paused;
  const std::size_t written = std::min(max_waves, waves.states.size());
  if (written == 0) return;
  const Routes& last = waves.states[written - 1];
  std::vector<Write> writes = Difference(Align(tables_, fabric), last);
  std::erase_if(writes, [&](Write write) { return fabric.SwitchAt(write.row).absent_since; });
  tables_ = mapperd::Apply(Align(tables_, fabric), writes);
  if (written == waves.states.size()) {
    history_.back().record.install_state = InstallState::kInstalled;
  }
}

bool RoutedSubnet::HoldsMap() const {
  const Fabric present = Present(map().fabric);
  return Align(tables_, present) == Align(map().routing.routes, present);
}

void RoutedSubnet::Activate() {
  if (!is_sm_up_) return;
  for (const PortId cable : SwitchCables(Seen())) active_.insert(cable);
  Update();
}

void RoutedSubnet::Settle() {
  Update();
  Activate();
  now_ += std::chrono::minutes(2);
  Update();
  commit::RouteImprover& improver = drafter_->improver();
  for (int step = 0; improver.due() != tree::kNoTime; ++step) {
    ASSERT_LT(step, 100) << "the improvements never end";
    now_ = std::max(now_, improver.due());
    std::optional<commit::ChangeProposed> change = improver.Improve(map(), now_);
    if (!change) continue;
    const std::uint64_t paused_before = paused_;
    Commit(change->map, change->record, SIZE_MAX);
    EXPECT_EQ(paused_, paused_before) << change->record.cause;
    improver.OnChangeEnded({}, now_);
  }
}

void RoutedSubnet::Apply(const AdminChange& change) {
  const bool is_rebalance = change.kind == AdminChange::Kind::kRebalance;
  const absl::StatusOr<Decision> decision =
      Decide(map(), change, is_rebalance ? FreshRoutings(map(), Serially) : std::vector<Routing>(),
             Serially);
  ASSERT_TRUE(decision.ok()) << decision.status();
  Commit(std::make_shared<Map>(decision->next), {.cause = decision->cause}, SIZE_MAX);
}

int RoutedSubnet::CountEpochs(std::string_view cause) const {
  return static_cast<int>(std::ranges::count_if(history_, [&](const Stored& stored) {
    return stored.record.cause.find(cause) != std::string::npos;
  }));
}

}  // namespace mapperd::test
