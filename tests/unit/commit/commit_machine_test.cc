// Stories of the commit protocol. Each row gives the machine one event, and names the effects and
// the state that must follow.

#include "core/commit/commit_machine.h"

#include "absl/strings/str_join.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "core/routing/repair.h"
#include "core/routing/router.h"
#include "core/verify/disturbance.h"
#include "fmt/core.h"
#include "gtest/gtest.h"

namespace mapperd::commit {
namespace {

using namespace std::chrono_literals;
using enum State;
using enum StoreFailed::Kind;

constexpr Instant kStart{1h};
constexpr std::uint64_t kSnapshot = 7;

const Fabric& Whole() {
  static const Fabric whole = FatTree2(4);
  return whole;
}

// One of the cables at the first spine.
PortId Cable(int port) {
  const Node& spine = *std::ranges::find(Whole().nodes(), "spine001", &Node::description);
  const PortId end{spine.guid, static_cast<PortNum>(port)};
  return std::min(end, *spine.port(end.port).peer);
}

MapPtr Stored(std::uint64_t epoch) {
  return std::make_shared<const Map>(Map{.epoch = Epoch{epoch},
                                         .mode = Mode::kRoute,
                                         .changed_at = Time{1s},
                                         .fabric = Whole(),
                                         .routing = RouteFabric(Whole())});
}

// A few words for an effect. Empty for the effects that no story is about.
struct Describe {
  std::string operator()(const LoadLatest&) const { return "load"; }
  std::string operator()(const ReadHistory&) const { return "read history"; }
  std::string operator()(const WriteMap& e) const {
    return fmt::format("write {} after {}", Raw(e.next->epoch), Raw(e.previous->epoch));
  }
  std::string operator()(const RunRound& e) const {
    return fmt::format("round {}{}", Raw(e.next->epoch), e.has_probed ? " probed" : "");
  }
  std::string operator()(const Install& e) const {
    if (e.is_provisional) return "install provisional";
    return fmt::format("install {}{}", Raw(e.map->epoch), e.is_inherited ? " inherited" : "");
  }
  std::string operator()(const Publish& e) const {
    return fmt::format("publish {}{}", Raw(e.map->epoch), e.is_installed ? " installed" : "");
  }
  std::string operator()(const StopInstalling&) const { return "stop installing"; }
  std::string operator()(const ChangeEnded& e) const {
    constexpr std::array kNames = {"committed", "overtaken", "interrupted", "failed", "in doubt"};
    return std::string("change ") + kNames[static_cast<int>(e.result)];
  }
  std::string operator()(const ShowProblem& e) const {
    return e.error.ok() ? "" : std::string(ToString(e.kind));
  }
  std::string operator()(const auto&) const { return ""; }
};

class CommitMachineTest : public testing::Test {
 protected:
  // An event that is made when its row's turn comes, so that it can depend on the earlier rows.
  struct Input {
    template <std::convertible_to<Event> E>
    Input(const E& event) : make([event] { return Event(event); }) {}
    template <std::invocable F>
    Input(F function) : make(std::move(function)) {}  // NOLINT(*-explicit-constructor)
    std::function<Event()> make;
  };
  struct Row {
    const char* why;
    Input event;
    const char* effects;
    State state;
    Instant::duration after{};  // Since the previous row.
  };

  void Play(const std::vector<Row>& story) {
    for (const Row& row : story) {
      now_ += row.after;
      const Time wall{std::chrono::floor<Time::duration>(now_.time_since_epoch()) + ++steps_ * 1ms};
      std::vector<std::string> words;
      for (const Effect& effect : machine_.Step(row.event.make(), {now_, wall})) {
        std::visit([this](const auto& e) { this->Note(e); }, effect);
        if (std::string word = std::visit(Describe(), effect); !word.empty()) words.push_back(word);
      }
      EXPECT_EQ(absl::StrJoin(words, ", "), row.effects) << row.why;
      ASSERT_EQ(machine_.state(), row.state) << row.why;
    }
  }

  // Leads on the master's node, with epoch 1 installed.
  void Lead() {
    Play({{"a master starts", LocalMasterChanged{true}, "", kFollower},
          {"the lease arrives", Elected{}, "", kLoadPending},
          {"the load starts", Tick{}, "load", kLoading},
          {"the map is served at once", Load(Stored(1)), "publish 1", kIdle},
          {"and installed once it is verified", Draft(), "install 1", kIdle, 5s}});
  }
  void CommitRepairUntilTimeout() {
    Play({{"a cable fails", Cut(1), "", kIdle},
          {"the repair is proposed", Draft(), "round 2", kAgreeing},
          {"and agreed", Agreed(), "write 2 after 1", kCommitting},
          {"it is too soon to doubt", Tick{}, "", kCommitting, 999ms},
          {"a second has passed", Tick{}, "install provisional, store-failed", kInDoubt, 1ms}});
  }
  void CommitDrainUntilTimeout() {
    Play({{"an admin drains a cable", Drain(2), "round 2", kAgreeing},
          {"the nodes agree", Agreed(), "write 2 after 1", kCommitting},
          {"a drain is never provisional", Tick{}, "store-failed", kInDoubt, 1s},
          {"and nothing is broken", Provisional(), "", kInDoubt}});
  }

  std::shared_ptr<Map> Repaired(const Policy& policy) const {
    return Repaired(*machine_.maps().base(), policy);
  }
  std::shared_ptr<Map> Repaired(const Map& base, const Policy& policy) const {
    const auto next = std::make_shared<Map>(base);
    next->mode = Mode::kRoute;
    next->fabric = Remember(Whole(), WithoutLinks(Whole(), cut_), Time{}, 24h);
    next->policy = policy;
    next->routing = IsEmpty(base) ? RouteFabric(next->fabric) : Repair(base, *next);
    return next;
  }
  Input Cut(int cable) {
    return [this, cable] {
      cut_.push_back(Cable(cable));
      return FabricChanged{};
    };
  }
  Input Draft(const std::function<void(Map&)>& edit = [](Map&) {}) {
    return [this, edit] {
      EXPECT_LE(machine_.draft_due(), now_);
      const std::shared_ptr<Map> next = Repaired(machine_.maps().committed()->policy);
      edit(*next);
      return FabricDrafted{next};
    };
  }
  Input Provisional(const Policy& policy = {}) {
    return [this, policy] {
      return ProvisionalDrafted{Repaired(*machine_.maps().repair_base(), policy)};
    };
  }
  Input Drain(int cable) {
    return [this, cable] { return ChangeProposed{Repaired({.drained_links = {Cable(cable)}})}; };
  }
  Input RoundEnds(Round::Result result, const std::vector<std::string>& objections = {}) {
    return [this, result, objections] {
      record_.objections = objections;
      return RoundEnded{result, record_, !objections.empty()};
    };
  }
  Input Agreed() { return RoundEnds(Round::Result::kAgreed); }
  Input Load(const MapPtr& map) {
    return [this, map] { return Loaded{call_, map}; };
  }
  Input LoadWritten() {
    return [this] { return Loaded{call_, written_}; };
  }
  Input Success() {
    return [this] { return Written{call_, record_}; };
  }
  Input Failure(StoreFailed::Kind kind) {
    return [this, kind] { return StoreFailed{call_, kind, absl::UnknownError("it failed")}; };
  }
  Input NeedHistory() {
    return [this] { return HistoryNeeded{Repaired({})}; };
  }

  void Note(const LoadLatest& e) { call_ = e.call; }
  void Note(const ReadHistory& e) { call_ = e.call; }
  void Note(const WriteMap& e) {
    call_ = e.call;
    written_ = e.next;
    record_ = e.record;
  }
  void Note(const RunRound& e) { record_ = e.record; }
  void Note(const Install& e) { installed_ = e; }
  void Note(const ShowProblem& e) {
    if (e.kind == ProblemKind::kStoreFailed) shows_store_problem_ = !e.error.ok();
  }
  void Note(const auto&) {}

  Verifier verifier_;
  CommitMachine machine_{verifier_, /*is_store_shared=*/true};
  Instant now_ = kStart;
  int steps_ = 0;
  std::vector<PortId> cut_;
  // From the latest effects.
  CallId call_{};
  EpochRecord record_;
  MapPtr written_;
  Install installed_;
  bool shows_store_problem_ = false;
};

TEST_F(CommitMachineTest, ARepairIsAgreedCommittedAndInstalled) {
  Lead();
  Play({{"a cable fails", Cut(1), "", kIdle}, {"a proposal", Draft(), "round 2", kAgreeing}});
  EXPECT_TRUE(machine_.IsRepair());
  Play({{"the nodes agree", Agreed(), "write 2 after 1", kCommitting},
        {"only now do the switches get it", Success(), "install 2", kIdle, 4ms},
        {"a quiet fabric makes no epoch", Draft(), "", kIdle, kRedraftInterval}});
  EXPECT_TRUE(machine_.is_in_sync());
  EXPECT_EQ(installed_.previous->epoch, Epoch{1});
}

TEST_F(CommitMachineTest, ARepairThatTimesOutIsInstalledAndItsLateSuccessNeedsNoOtherEpoch) {
  Lead();
  CommitRepairUntilTimeout();
  EXPECT_FALSE(machine_.is_in_sync());
  Play({{"the switches need nothing more", Provisional(), "", kInDoubt},
        {"the store answers", Success(), "install 2", kIdle, 500ms},
        {"nothing is left to adopt", Draft(), "", kIdle}});
  EXPECT_FALSE(machine_.maps().has_uncommitted_routes());
}

TEST_F(CommitMachineTest, ALateSuccessNeverUndoesALaterRepair) {
  Lead();
  CommitRepairUntilTimeout();
  Play({{"another cable fails", Cut(2), "", kInDoubt, 1h},
        {"its repair does not wait", Provisional(), "install provisional", kInDoubt}});
  const Routes repaired = installed_.map->routing.routes;
  Play({{"the late epoch is not installed", Success(), "publish 2", kIdle},
        {"the next adopts the routes", Draft(), "round 3", kAgreeing},
        {"the nodes agree", Agreed(), "write 3 after 2", kCommitting},
        {"all is committed", Success(), "install 3", kIdle}});
  EXPECT_EQ(installed_.map->routing.routes, repaired);
  EXPECT_TRUE(record_.cause.starts_with("provisional routes adopted"));
}

TEST_F(CommitMachineTest, ASlowStoreCanMoveWorkingRoutesAwayFromProvisionalOnes) {
  Lead();
  CommitDrainUntilTimeout();
  Play({{"a cable fails", Cut(1), "", kInDoubt},
        {"and is repaired", Provisional(), "install provisional", kInDoubt},
        {"the drain is committed", Success(), "publish 2, change overtaken", kIdle},
        {"but has yet to move its routes", Draft(), "round 3", kAgreeing}});
  EXPECT_FALSE(machine_.IsRepair());
  Play({{"a majority agrees", Agreed(), "write 3 after 2", kCommitting},
        {"the store is slow again", Tick{}, "store-failed", kInDoubt, 1s},
        {"nothing is broken", Provisional(), "", kInDoubt},
        {"so this time the epoch is installed", Success(), "install 3", kIdle, 500ms}});
}

TEST_F(CommitMachineTest, RoutesDraftedWithNoMapTakeTheStoredHomesAndMemory) {
  const MapPtr stored = Stored(5);
  const auto first_routes = [] {
    const Fabric seen = WithoutLinks(Whole(), std::array{Cable(1)});
    return ProvisionalDrafted{std::make_shared<const Map>(
        Map{.mode = Mode::kRoute, .fabric = seen, .routing = RouteFabric(seen)})};
  };
  Play({{"a master starts", LocalMasterChanged{true}, "", kFollower},
        {"no store answers", first_routes, "install provisional", kFollower, kLeaseGrace},
        {"the lease arrives", Elected{}, "", kLoadPending},
        {"the load starts", Tick{}, "load", kLoading},
        {"the store has a map", Load(stored), "publish 5", kIdle}});
  const Map& base = *machine_.maps().base();
  EXPECT_EQ(base.routing.routes, installed_.map->routing.routes);
  EXPECT_TRUE(base.fabric.Find(Cable(1))->peer);
  EXPECT_TRUE(std::ranges::equal(base.routing.homes, stored->routing.homes, SameColumn));
}

// The committed map's homes are what a rebalance or a rollback is for.
class LateRebalanceTest : public CommitMachineTest {
 protected:
  LateRebalanceTest() {
    Lead();
    const auto rebalance = [this] {
      const std::shared_ptr<Map> next = Repaired({.drained_links = {Cable(2)}});
      next->policy = {};
      homes_ = next->routing.homes = next->routing.routes.columns;
      return ChangeProposed{next};
    };
    Play({{"new homes", rebalance, "round 2", kAgreeing},
          {"are agreed", Agreed(), "write 2 after 1", kCommitting},
          {"the store is slow", Tick{}, "store-failed", kInDoubt, 1s},
          {"a cable fails", Cut(1), "", kInDoubt}});
  }
  void ExpectTheNextEpochKeepsTheHomes() {
    Play({{"the repair is adopted", Draft(), "round 3", kAgreeing},
          {"the nodes agree", Agreed(), "write 3 after 2", kCommitting},
          {"and it is installed", Success(), "install 3", kIdle}});
    EXPECT_TRUE(std::ranges::equal(installed_.map->routing.homes, homes_, SameColumn));
  }

  std::vector<Column> homes_;
};

TEST_F(LateRebalanceTest, OutlastsAProvisionalRepairBeforeItsCommit) {
  Play({{"the repair does not wait", Provisional(), "install provisional", kInDoubt},
        {"the homes are committed", Success(), "publish 2, change overtaken", kIdle}});
  ExpectTheNextEpochKeepsTheHomes();
}

TEST_F(LateRebalanceTest, OutlastsAProvisionalRepairAfterItsCommit) {
  Play({{"the homes are committed", Success(), "publish 2, change committed", kIdle},
        {"a repair is proposed", Draft(), "round 3", kAgreeing},
        {"but has no majority", RoundEnds(Round::Result::kFailed), "no-majority", kIdle},
        {"so it is provisional", Provisional(), "install provisional", kIdle}});
  now_ += kRetryDelay;
  ExpectTheNextEpochKeepsTheHomes();
}

TEST_F(CommitMachineTest, AnAdminWaitsAWhileForACommitInDoubt) {
  Lead();
  CommitDrainUntilTimeout();
  Play({{"the store answers", Success(), "install 2, change committed", kIdle, 500ms}});
}

TEST_F(CommitMachineTest, AnAdminIsToldOnceOfACommitThatStaysInDoubt) {
  Lead();
  CommitDrainUntilTimeout();
  Play({{"the admin's wait ends", Tick{}, "change in doubt", kInDoubt, kDoubtTimeout},
        {"the drain still takes effect", Success(), "install 2", kIdle, 1h}});
}

TEST_F(CommitMachineTest, AWriteWithNoAnswerIsFoundInTheStore) {
  Lead();
  CommitDrainUntilTimeout();
  Play({{"the client gives up", Failure(kUnknown), "store-failed, change in doubt", kLoadPending},
        {"the store must say", Tick{}, "load", kLoading},
        {"the write took effect", LoadWritten(), "publish 2", kIdle},
        {"and is installed after a look at the fabric", Draft(), "install 2", kIdle}});
  ASSERT_NE(installed_.previous, nullptr);  // Or the epoch's record would stay incomplete.
  EXPECT_EQ(installed_.previous->epoch, Epoch{1});
  EXPECT_EQ(installed_.record.epoch, Epoch{2});
  EXPECT_TRUE(machine_.is_in_sync());
}

// The switches avoid a drained cable. Epoch 3 lifts the drain, and is committed late.
class LateCommitTest : public CommitMachineTest {
 protected:
  LateCommitTest() {
    Lead();
    const auto undrain = [this] {
      const std::shared_ptr<Map> next = Repaired({});
      next->routing = Stored(1)->routing;
      return ChangeProposed{next};
    };
    Play({{"a drain", Drain(2), "round 2", kAgreeing},
          {"is agreed", Agreed(), "write 2 after 1", kCommitting},
          {"and installed", Success(), "install 2, change committed", kIdle},
          {"routes are to return to the cable", undrain, "round 3", kAgreeing},
          {"the nodes agree", Agreed(), "write 3 after 2", kCommitting},
          {"the store is slow", Tick{}, "store-failed", kInDoubt, 1s},
          {"the cable dies", Cut(2), "", kInDoubt},
          {"no route in the switches uses it", Provisional(kDrained), "", kInDoubt},
          {"nor may one now", Success(), "publish 3, change committed", kIdle}});
  }

  const Policy kDrained{.drained_links = {Cable(2)}};
};

TEST_F(LateCommitTest, IsRepairedBeforeItIsInstalled) {
  EXPECT_FALSE(machine_.is_in_sync());
  Play({{"the next draft avoids the cable", Draft(), "round 4", kAgreeing},
        {"the nodes agree", Agreed(), "write 4 after 3", kCommitting},
        {"and the switches get it", Success(), "install 4", kIdle}});
  EXPECT_EQ(machine_.maps().repair_base(), installed_.map);
}

TEST_F(LateCommitTest, IsNoBaseForAProvisionalRepair) {
  const MapPtr held = installed_.map;
  const auto rebalance = [](Map& map) {
    Map drained = map;
    drained.policy.drained_links = {Cable(3)};
    map.routing = Repair(map, drained);
  };
  Play({{"another cable dies", Cut(1), "", kIdle},
        {"the draft moves working routes", Draft(rebalance), "round 4", kAgreeing}});
  EXPECT_FALSE(machine_.IsRepair());
  Play({{"a majority agrees", Agreed(), "write 4 after 3", kCommitting},
        {"the store hangs", Tick{}, "store-failed", kInDoubt, 1s},
        {"only broken routes move", Provisional(kDrained), "install provisional", kInDoubt}});
  const Map& now = *installed_.map;
  EXPECT_EQ(Compare(held->fabric, held->routing.routes, now.fabric, now.routing.routes).excess, 0);
}

TEST_F(CommitMachineTest, ARepairOfAnUninstalledDrainIsNeverProvisional) {
  Lead();
  CommitDrainUntilTimeout();
  Play({{"a cable fails", Cut(1), "", kInDoubt},
        {"the drain lands first", Success(), "publish 2, change committed", kIdle},
        {"the repair includes the drain", Draft(), "round 3", kAgreeing}});
  EXPECT_FALSE(machine_.IsRepair());
  Play({{"a majority agrees", Agreed(), "write 3 after 2", kCommitting},
        {"the switches do not get it", Tick{}, "store-failed", kInDoubt, 1s},
        {"but a repair of their own routes", Provisional(), "install provisional", kInDoubt}});
}

class FailingWriteTest : public CommitMachineTest,
                         public testing::WithParamInterface<StoreFailed::Kind> {};
INSTANTIATE_TEST_SUITE_P(, FailingWriteTest, testing::Values(kUnknown, kConflict));

TEST_P(FailingWriteTest, OnlyTheFirstReloadIsImmediate) {
  Lead();
  const MapPtr stored = Stored(1);
  const auto edit = [](Map& map) { map.cluster = "renamed"; };
  Play({{"a setting changes", RedraftNeeded{}, "", kIdle}});
  for (const auto delay : {0s, 1s, 2s, 4s, 8s, 8s}) {
    Play({{"a proposal", Draft(edit), "round 2", kAgreeing},
          {"is agreed", Agreed(), "write 2 after 1", kCommitting},
          {"and fails at once", Failure(GetParam()), "store-failed", kLoadPending}});
    EXPECT_EQ(machine_.next_tick(), now_ + delay);
    Play({{"the store must say", Tick{}, "load", kLoading, delay},
          {"reads work", Load(stored), "install 1", kIdle}});
  }
  Play({{"a proposal", Draft(edit), "round 2", kAgreeing},
        {"is agreed", Agreed(), "write 2 after 1", kCommitting},
        {"and written", Success(), "install 2", kIdle},
        {"a cable fails", Cut(1), "", kIdle},
        {"the repair", Draft(), "round 3", kAgreeing},
        {"is agreed", Agreed(), "write 3 after 2", kCommitting},
        {"and fails", Failure(GetParam()), "store-failed", kLoadPending},
        {"the delay has started over", Tick{}, "load", kLoading}});
}

TEST_F(CommitMachineTest, ProvisionalRoutesAreNeverInSync) {
  Lead();
  CommitDrainUntilTimeout();
  Play({{"a cable fails", Cut(1), "", kInDoubt},
        {"and is repaired", Provisional(), "install provisional", kInDoubt},
        {"the drain is refused", Failure(kRefused), "store-failed, change failed", kIdle},
        {"the repair is proposed", Draft(), "round 2", kAgreeing},
        {"a node objects", RoundEnds(Round::Result::kObjected, {"node7: down"}), "", kIdle}});
  EXPECT_FALSE(machine_.is_in_sync());
}

TEST_F(CommitMachineTest, AJumpThatKeepsFailingKeepsItsProblem) {
  Play({{"nodes have gone far", EpochSeen{Epoch{40}, Time{9s}}, "", kFollower},
        {"the lease arrives", Elected{}, "", kLoadPending},
        {"the load starts", Tick{}, "load", kLoading},
        {"it is a backup", Load(Stored(5)), "write 41 after 5", kSkippingEpochs},
        {"on a full disk", Failure(kRefused), "store-failed", kLoadPending},
        {"the retry", Tick{}, "load", kLoading, kRetryDelay},
        {"can read", Load(Stored(5)), "write 41 after 5", kSkippingEpochs}});
  EXPECT_TRUE(shows_store_problem_);
  Play({{"and write", Success(), "publish 41", kIdle}});
  EXPECT_FALSE(shows_store_problem_);
}

TEST_F(CommitMachineTest, AFailedLoadNeedsNoNewProvisionalDraft) {
  Lead();
  Play({{"a new term", Elected{}, "", kLoadPending},
        {"nothing is broken", Provisional(), "", kLoadPending},
        {"the load starts", Tick{}, "load", kLoading},
        {"and fails", Failure(kUnknown), "store-failed", kLoadPending}});
  EXPECT_EQ(machine_.provisional_draft_due(), tree::kNoTime);
  Play({{"a cable fails", Cut(1), "", kLoadPending}});
  EXPECT_LE(machine_.provisional_draft_due(), now_);
}

TEST_F(CommitMachineTest, ARepairWaitsForTheStoreForASecondInAll) {
  Lead();
  Play({{"a new term", Elected{}, "", kLoadPending},
        {"a new connection", LftsRead{kSnapshot, Stored(1)->routing.routes}, "", kLoadPending},
        {"a cable fails", Cut(1), "", kLoadPending},
        {"the load starts", Tick{}, "load", kLoading},
        {"and is slow", Load(Stored(1)), "install 1", kIdle, 400ms},
        {"the history must say", NeedHistory(), "read history", kReadingHistory},
        {"and is slow too", [&] { return HistoryRead{call_, false}; }, "", kIdle, 400ms},
        {"the repair", Draft(), "round 2", kAgreeing},
        {"a round is no wait for the store", Agreed(), "write 2 after 1", kCommitting, 3s},
        {"it is too soon to doubt", Tick{}, "", kCommitting, 199ms},
        {"a second in all", Tick{}, "install provisional, store-failed", kInDoubt, 1ms},
        {"the store answers", Success(), "install 2", kIdle},
        {"another cable fails", Cut(2), "", kIdle},
        {"its repair", Draft(), "round 3", kAgreeing},
        {"has a second of its own", Agreed(), "write 3 after 2", kCommitting}});
  EXPECT_EQ(machine_.next_tick(), now_ + kStoreTimeout);
}

TEST_F(CommitMachineTest, AWriteWithNoAnswerIsVoidedByAnotherOfItsEpoch) {
  Lead();
  CommitDrainUntilTimeout();
  Play({{"the client gives up", Failure(kUnknown), "store-failed, change in doubt", kLoadPending},
        {"the store must say", Tick{}, "load", kLoading},
        {"the write has not arrived", Load(Stored(1)), "install 1", kIdle},
        {"so its epoch is taken", Draft(), "round 2", kAgreeing},
        {"the nodes agree", Agreed(), "write 2 after 1", kCommitting},
        {"the drain is void", Success(), "install 2", kIdle},
        {"once is enough", Draft(), "", kIdle, kRedraftInterval}});
  EXPECT_EQ(record_.cause, "a commit that timed out is void");
  EXPECT_EQ(machine_.maps().committed()->policy, Policy());
}

TEST_F(CommitMachineTest, SteppingDownDoesNotWaitForTheStore) {
  Lead();
  CommitDrainUntilTimeout();
  Play({{"the lease is lost", Deposed{}, "change in doubt", kFollower},
        {"a follower ignores the answer", Success(), "", kFollower},
        {"a cable fails", Cut(1), "", kFollower},
        {"repairs go on", Provisional(), "install provisional", kFollower},
        {"the lease returns", Elected{}, "", kLoadPending},
        {"the store must say", Tick{}, "load", kLoading},
        {"the repair stays in the switches", LoadWritten(), "publish 2", kIdle}});
  EXPECT_TRUE(machine_.maps().is_provisional());
}

TEST_F(CommitMachineTest, AFullStoreIsRetriedWithAGrowingDelay) {
  Lead();
  Play({{"a cable fails", Cut(1), "", kIdle}});
  for (const auto delay : {1s, 2s, 4s, 8s, 8s}) {
    Play(
        {{"a proposal", Draft(), "round 2", kAgreeing},
         {"is agreed", Agreed(), "write 2 after 1", kCommitting},
         {"and refused", Failure(kRefused), "store-failed", kIdle},
         {"one repair is enough", Provisional(), delay == 1s ? "install provisional" : "", kIdle}});
    EXPECT_FALSE(machine_.is_in_sync());
    EXPECT_EQ(machine_.draft_due(), now_ += delay);
  }
}

TEST_F(CommitMachineTest, AConflictReloadsAndOtherRoutesInTheStoreAreNoBase) {
  Lead();
  Map other = *Repaired({.drained_links = {Cable(1)}});
  other.epoch = Epoch{2};
  Play({{"a drain", Drain(2), "round 2", kAgreeing},
        {"is agreed", Agreed(), "write 2 after 1", kCommitting},
        {"but comes second", Failure(kConflict), "store-failed, change failed", kLoadPending},
        {"the store must say", Tick{}, "load", kLoading},
        {"its map was never installed", Load(std::make_shared<Map>(other)), "publish 2", kIdle}});
  EXPECT_EQ(machine_.maps().base()->routing.routes, Stored(1)->routing.routes);
}

TEST_F(CommitMachineTest, ProvisionalRoutesNeedALocalMasterAndGiveTheLeaseItsChance) {
  Play({{"a follower has a map", MapFollowed{Stored(1)}, "stop installing", kFollower},
        {"a cable fails", Cut(1), "", kFollower}});
  EXPECT_EQ(machine_.provisional_draft_due(), tree::kNoTime);
  Play({{"a master starts here", LocalMasterChanged{true}, "", kFollower}});
  EXPECT_EQ(machine_.provisional_draft_due(), kStart + kLeaseGrace);
  Play({{"no other candidate can install", MapFollowed{Stored(2)}, "", kFollower},
        {"the lease arrives", Elected{}, "", kLoadPending},
        {"the load starts", Tick{}, "load", kLoading},
        {"and ends", Load(Stored(1)), "publish 1", kIdle},
        {"the repair", Draft(), "round 2", kAgreeing},
        {"is agreed", Agreed(), "write 2 after 1", kCommitting},
        {"and refused", Failure(kRefused), "store-failed", kIdle}});
  EXPECT_EQ(machine_.provisional_draft_due(), kStart);
}

TEST_F(CommitMachineTest, ProvisionalRoutesMoveNoWorkingRoute) {
  Lead();
  Play({{"the lease is lost", Deposed{}, "", kFollower},
        {"it has to wait", Provisional({.drained_links = {Cable(1)}}), "repair-blocked",
         kFollower}});
}

TEST_F(CommitMachineTest, UnsafeRoutesAreNeverProposed) {
  Lead();
  const auto blank = [](Map& map) { map.routing.routes = Align({}, map.fabric); };
  Play({{"a cable fails", Cut(1), "", kIdle},
        {"the router has a bug", Draft(blank), "verification-failed", kIdle}});
  EXPECT_EQ(machine_.draft_due(), now_ + kRetryDelay);
}

TEST_F(CommitMachineTest, ASlowLoadHoldsUpRepairsForASecondAndARetryNotAtAll) {
  Play({{"a master starts", LocalMasterChanged{true}, "", kFollower},
        {"the lease arrives", Elected{}, "", kLoadPending, 5s},
        {"the load starts", Tick{}, "load", kLoading}});
  EXPECT_EQ(machine_.provisional_draft_due(), tree::kNoTime);
  Play({{"and is overdue", Tick{}, "store-failed", kLoading, 1s},
        {"a cold fabric gets routes", Provisional(), "install provisional", kLoading},
        {"the load fails", Failure(kUnknown), "store-failed", kLoadPending},
        {"too soon for a retry", Tick{}, "", kLoadPending, 999ms},
        {"the retry", Tick{}, "load", kLoading, 1ms}});
  EXPECT_FALSE(machine_.is_awaiting_store());
  Play({{"a slow answer counts", Load(std::make_shared<Map>()), "", kIdle, 1min},
        {"the routes are adopted", Draft(), "round 1", kAgreeing}});
}

TEST_F(CommitMachineTest, ARestoredStorePassesTheMinimumEpochInOneCommit) {
  Play(
      {{"nodes have gone far", EpochSeen{Epoch{25'000}, Time{9s}}, "", kFollower},
       {"the lease arrives", Elected{}, "", kLoadPending},
       {"the load starts", Tick{}, "load", kLoading},
       {"it is a backup", Load(Stored(5000)), "write 25001 after 5000", kSkippingEpochs},
       {"nodes get no older epoch", Success(), "publish 25001", kIdle},
       {"a node has another map of it", EpochSeen{Epoch{25'001}, Time{9s}}, "", kLoadPending},
       {"the load starts", Tick{}, "load", kLoading},
       {"so that epoch is passed too", LoadWritten(), "write 25002 after 25001", kSkippingEpochs}});
}

TEST_F(CommitMachineTest, ALostStoreGoesOnFromThisNodesMap) {
  Map drained = *Stored(8);
  drained.policy.frozen = true;
  Play({{"a follower has a map", MapFollowed{std::make_shared<Map>(drained)}, "stop installing",
         kFollower},
        {"the lease arrives", Elected{}, "", kLoadPending},
        {"the load starts", Tick{}, "load", kLoading},
        {"the store is new", Load(std::make_shared<Map>()), "write 9 after 0", kSkippingEpochs}});
  EXPECT_EQ(written_->policy, drained.policy);
}

TEST_F(CommitMachineTest, ANewStoreStartsAfterTheMinimumEpoch) {
  Play({{"nodes have an epoch", EpochSeen{Epoch{40}, Time{9s}}, "", kFollower},
        {"the lease arrives", Elected{}, "", kLoadPending},
        {"the load starts", Tick{}, "load", kLoading},
        {"the store is new", Load(std::make_shared<Map>()), "", kIdle},
        {"the first map", Draft(), "round 41", kAgreeing},
        {"follows nothing", Agreed(), "write 41 after 0", kCommitting}});
}

TEST_F(CommitMachineTest, AnEarlierCoordinatorsInstallCountsUntilASampleDiffers) {
  Play({{"the map is installed", MapFollowed{Stored(1), true}, "stop installing", kFollower},
        {"the lease arrives", Elected{}, "", kLoadPending},
        {"the load starts", Tick{}, "load", kLoading},
        {"no node is unsettled", Load(Stored(1)), "publish 1 installed", kIdle},
        {"and no plug-in is needed", Draft(), "install 1 inherited", kIdle},
        {"until the LFTs differ", DriftFound{}, "install 1", kIdle},
        {"which is said once", DriftFound{}, "", kIdle}});
}

TEST_F(CommitMachineTest, AnObjectionIsProbedOnceAndKeptInTheHistory) {
  Lead();
  using enum Round::Result;
  Play({{"a drain", Drain(2), "round 2", kAgreeing},
        {"gives way to a fault", RoundEnds(kOpen), "change interrupted", kIdle},
        {"again", Drain(2), "round 2", kAgreeing},
        {"lacks a majority", RoundEnds(kFailed), "no-majority, change failed", kIdle},
        {"again", Drain(2), "round 2", kAgreeing},
        {"meets an objection", RoundEnds(kObjected, {"node7: down"}), "change interrupted", kIdle},
        {"which cannot stop it twice", Drain(2), "round 2 probed", kAgreeing},
        {"the nodes agree", Agreed(), "write 2 after 1", kCommitting}});
  EXPECT_EQ(record_.objections, std::vector<std::string>{"node7: down"});
  Play({{"the drain is committed", Success(), "install 2, change committed", kIdle},
        {"the next round starts afresh", Drain(1), "round 3", kAgreeing}});
}

TEST_F(CommitMachineTest, ChangesThatMoveNoRouteShareAnEpoch) {
  Lead();
  const auto report = [](Map& map) { map.cluster = "stands for a host's report"; };
  Play({{"hosts boot", HostsReported{100}, "", kIdle},
        {"a probe finds one", FabricChanged{}, "", kIdle},
        {"its map waits for the others", Draft(report), "", kIdle}});
  EXPECT_EQ(machine_.draft_due(), now_ + 2020ms);
  Play({{"until it is quiet", Draft(report), "round 2", kAgreeing, 2020ms}});
}

TEST_F(CommitMachineTest, OnlyADraftThatSawTheLftSnapshotReconcilesIt) {
  Lead();
  CommitDrainUntilTimeout();
  Play({{"a new connection", LftsRead{kSnapshot, Stored(1)->routing.routes}, "", kInDoubt},
        {"LFTs that work are left alone", Provisional(), "", kInDoubt},
        {"the drain is committed", Success(), "install 2, change committed", kIdle}});
  EXPECT_NE(installed_.snapshot, kSnapshot);
  Play({{"the next draft has seen them", Draft(), "install 2", kIdle}});
  EXPECT_EQ(installed_.snapshot, kSnapshot);
}

TEST_F(CommitMachineTest, AHistoryThatCannotBeReadIsAskedAgain) {
  Lead();
  const Routes other = Repaired({.drained_links = {Cable(1)}})->routing.routes;
  Play({{"the LFTs look foreign", LftsRead{kSnapshot, other}, "", kIdle},
        {"the history must say", NeedHistory(), "read history", kReadingHistory},
        {"it fails", Failure(kUnknown), "store-failed", kIdle},
        {"nothing is taken over", Provisional(), "", kIdle}});
  EXPECT_EQ(machine_.maps().snapshot()->is_foreign, std::nullopt);
  EXPECT_EQ(machine_.draft_due(), now_ + kRetryDelay);
  Play({{"the retry", NeedHistory(), "read history", kReadingHistory, kRetryDelay},
        {"knows the routes", [&] { return HistoryRead{call_, false}; }, "", kIdle, 1500ms},
        {"so the committed map is installed", Draft(), "install 1", kIdle}});
}

}  // namespace
}  // namespace mapperd::commit
