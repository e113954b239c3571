// The shell around the commit machine, with its threads and a real store.

#include "mapperd/coordinator/committer.h"

#include "core/commit/decide.h"
#include "core/commit/foreign_tables.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/routing/repair.h"
#include "gmock/gmock.h"
#include "mapperd/coordinator/map_publisher.h"
#include "mapperd/coordinator/store_calls.h"
#include "tests/unit/coordinator/flaky_store.h"
#include "tools/sim/faults.h"
#include "tools/sim/maps.h"
#include "tools/sim/process.h"

namespace mapperd::test {
namespace {

using commit::State;

class RecordingInstaller final : public Installer {
 public:
  void Install(InstallRequest request, std::uint64_t) override { last = std::move(request); }
  void StopInstalling(std::shared_ptr<const Map>) override {}
  void ReleaseSweep(std::uint64_t) override {}
  void VerifyBlocks(Blocks) override {}
  void RequestSweep() override {}

  InstallRequest last;
};

class CommitterTest : public testing::Test {
 protected:
  CommitterTest() {
    first_.epoch = Epoch{1};
    EXPECT_TRUE(store_->Commit(Map(), first_, {.epoch = first_.epoch}).ok());
  }
  void TearDown() override { store_->SetHung(false); }

  void AdvanceTo(State state) {
    ASSERT_TRUE(WaitUntil([&] {
      committer_.Advance();
      return committer_.machine().state() == state;
    }));
  }
  void Lead() {
    committer_.Handle(commit::LocalMasterChanged{true});
    committer_.Lead(store_);
    AdvanceTo(State::kIdle);
  }
  std::vector<ProblemKind> Problems() const {
    std::vector<ProblemKind> kinds;
    for (const Problem& problem : registry_.Read().problems) kinds.push_back(problem.kind);
    return kinds;
  }

  Map first_ = RoutedMap(FatTree2(4));
  const PortId cable_ = SwitchCables(first_.fabric).front();
  const std::shared_ptr<FlakyStore> store_ = std::make_shared<FlakyStore>();
  const Settings settings_;
  StatusRegistry registry_{{.leading = true}};
  RecordingInstaller installer_;
  Verifier verifier_;
  Committer committer_{{.settings = settings_,
                        .registry = registry_,
                        .installer = installer_,
                        .verifier = verifier_,
                        .run_round =
                            [](commit::RunRound round) {
                              return commit::RoundEnded{Round::Result::kAgreed,
                                                        std::move(round.record)};
                            },
                        .publish = [](const InstallRequest&) {},
                        .on_base_replaced = [] {},
                        .on_map_accepted = [] {},
                        .wake = [] {}}};
};

TEST_F(CommitterTest, ARepairReachesTheInstallerWhileTheStoreHangs) {
  Lead();
  store_->SetHung(true);
  const auto repair =
      std::make_shared<Map>(Repaired(first_, WithoutLinks(first_.fabric, std::array{cable_})));
  committer_.Submit(commit::FabricDrafted{repair}, Stopwatch());
  EXPECT_TRUE(installer_.last.is_provisional);
  EXPECT_EQ(installer_.last.map->routing, repair->routing);
  EXPECT_THAT(Problems(),
              testing::ElementsAre(ProblemKind::kProvisionalRoutes, ProblemKind::kStoreFailed));

  store_->SetHung(false);
  AdvanceTo(State::kIdle);
  EXPECT_EQ(installer_.last.map, repair);
  EXPECT_EQ(store_->MapAt(Epoch{2}).value(), *repair);
  EXPECT_THAT(Problems(), testing::IsEmpty());
}

TEST_F(CommitterTest, AChangeInDoubtIsAnsweredWhenTheDaemonStops) {
  Lead();
  committer_.Submit(commit::FabricDrafted{std::make_shared<Map>(first_)}, Stopwatch());
  store_->SetHung(true);
  const auto frozen = std::make_shared<Map>(first_);
  frozen->policy.frozen = true;
  std::optional<commit::ChangeEnded::Result> result;
  committer_.Submit({frozen}, Stopwatch(), [&](const auto& ended) { result = ended.result; });
  committer_.Stop();
  EXPECT_EQ(result, commit::ChangeEnded::Result::kInDoubt);
}

TEST_F(CommitterTest, ARestoredStoreJumpsAndKeepsItsEpochs) {
  committer_.Handle(commit::EpochSeen{Epoch{25'000}});
  Lead();
  EXPECT_EQ(committer_.Latest()->epoch, Epoch{25'001});
  EXPECT_EQ(store_->commits, 2);
  ASSERT_TRUE(store_->Compact(*committer_.Latest()).ok());
  EXPECT_EQ(store_->MapAt(Epoch{1}).value(), first_);
}

// A coordinator died before it had installed new homes, which swap the two spines.
TEST_F(CommitterTest, AFailedReadOfTheHistoryNeverMakesOwnRoutesForeign) {
  Map moved = first_;
  for (Column& column : moved.routing.routes.columns) {
    Entries entries = *column;
    for (Row row = 0; row < entries.size(); ++row) {
      const bool goes_up =
          moved.fabric.SwitchAt(row).description.starts_with("leaf") && Raw(entries[row]) >= 3;
      if (goes_up) entries[row] = static_cast<PortNum>(7 - Raw(entries[row]));
    }
    column = MakeColumn(std::move(entries));
  }
  moved.routing.homes = moved.routing.routes.columns;
  moved.epoch = Epoch{7};  // The epoch before it is not 6.
  ASSERT_TRUE(store_->Commit(first_, moved, {.epoch = moved.epoch}).ok());
  ASSERT_TRUE(SeemsForeign(first_.routing.routes, moved));
  const commit::ReadHistory call{.lfts = first_.routing.routes,
                                 .draft = std::make_shared<Map>(moved)};

  for (std::atomic<bool>* fails : {&store_->fails_history, &store_->fails_map_at}) {
    *fails = true;
    EXPECT_TRUE(std::holds_alternative<commit::StoreFailed>(ReadHistory(*store_, call)));
    *fails = false;
  }
  EXPECT_FALSE(std::get<commit::HistoryRead>(ReadHistory(*store_, call)).is_foreign);
}

TEST_F(CommitterTest, ThePublisherOutlastsAHungStore) {
  MapPublisher publisher(registry_, {[](auto&&...) { return true; }, [](auto&&...) {}});
  registry_.Update([](DaemonStatus& status) { status.committed = Epoch{1}; });
  store_->SetHung(true);
  const auto map = std::make_shared<const Map>(first_);
  publisher.Activate({.map = map, .previous = map, .store = store_, .installed = true});
  EXPECT_TRUE(WaitUntil([&] {
    return registry_.Read().installed && !publisher.IsStuck(Clock::now() + 2 * BusyTimer::kMaxWork);
  }));
  store_->SetHung(false);
}

TEST_F(CommitterTest, TheWatchdogSeesAHungPublisher) {
  std::atomic<bool> is_hung = true;
  const auto announce = [&](auto&&...) {
    is_hung.wait(true);
    return true;
  };
  MapPublisher publisher(registry_, {announce, [](auto&&...) {}});
  const Clock::time_point later = Clock::now() + 2 * BusyTimer::kMaxWork;
  EXPECT_FALSE(publisher.IsStuck(later));
  publisher.Activate({.map = std::make_shared<const Map>(first_)});
  EXPECT_TRUE(WaitUntil([&] { return publisher.IsStuck(later); }));
  EXPECT_FALSE(publisher.IsStuck(Clock::now()));
  is_hung = false;
  is_hung.notify_all();
  EXPECT_TRUE(WaitUntil([&] { return !publisher.IsStuck(later); }));
}

}  // namespace
}  // namespace mapperd::test
