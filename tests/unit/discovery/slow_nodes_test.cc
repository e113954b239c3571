// Probing nodes that are slow, stalled, busy or lossy, on a fake fabric with an exact clock.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "tests/unit/discovery/fake_fabric.h"
#include "tests/unit/discovery/matchers.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Key;

// As the daemon has them.
const ProbeOptions kDaemonOptions{.timeout = 200ms};
constexpr auto kDaemonOverdue = 12500us;

// Leaves have hosts on ports 1 to 6 and spines on 7 to 12. We are on leaf001.
class SlowNodesTest : public testing::Test {
 protected:
  SlowNodesTest() {
    fake_.response_time_value = 19;  // 2.1 s.
    seen_ = prober_.Discover().value();
    fake_.tables[spine_].assign(208 * std::size_t{kLidsPerBlock}, PortNum{3});
  }
  void TearDown() override {
    EXPECT_LE(fake_.most_unanswered, kDaemonOptions.window);
    for (const Guid node : fake_.fabric.switches()) {
      EXPECT_LE(fake_.most_unanswered_at[node], 4U) << DisplayName(fake_.fabric, node);
    }
  }

  Clock::duration TimeOf(const std::function<void()>& work) {
    const Clock::time_point start = fake_.now;
    work();
    return fake_.now - start;
  }
  // Cuts the cable, and returns how long it takes to find that from traps of these switches.
  Clock::duration TimeToFindCut(PortId cable, const std::vector<Guid>& trapping) {
    fake_.Unplug(cable);
    const Clock::duration took = TimeOf([&] { seen_ = prober_.Refresh(seen_, trapping).value(); });
    EXPECT_TRUE(Same(seen_, fake_.Truth()));
    return took;
  }
  bool ReadsWholeTable(Guid node) {
    return prober_.ReadTables(seen_, {{node}})[0] == Table{node, fake_.tables[node]};
  }
  std::ptrdiff_t ProbesAt(Guid node) {
    return std::ranges::count_if(fake_.probes, [&](const Probe& probe) {
      return probe.reached && probe.reached->node == node;
    });
  }

  FakeFabric fake_{FatTree2(12)};
  const Guid spine_ = fake_.Named("spine001");  // The shortest routes to all leaves cross it.
  bool has_urgent_work_ = false;
  Prober prober_ = fake_.NewProber(kDaemonOptions, [this] { return has_urgent_work_; });
  Fabric seen_;
};

TEST_F(SlowNodesTest, ASlowSwitchGetsEachBlockRequestedAboutOnce) {
  for (const auto time : {3500us, 5000us, 20'000us, 300'000us}) {
    SCOPED_TRACE(time.count());
    fake_.service_time[spine_] = time;
    fake_.probes.clear();
    EXPECT_TRUE(ReadsWholeTable(spine_));
    EXPECT_LE(ProbesAt(spine_), 208 + 12);
  }
}

TEST_F(SlowNodesTest, AStalledSwitchLosesNoBlockIfItResumesWithinItsResponseTime) {
  for (const auto stall : {300ms, 1000ms, 2000ms}) {
    SCOPED_TRACE(stall.count());
    fake_.stalled_until[spine_] = fake_.now + stall;
    fake_.probes.clear();
    EXPECT_TRUE(ReadsWholeTable(spine_));
    EXPECT_LE(ProbesAt(spine_), 208 + 12);
    EXPECT_THAT(prober_.SilentSwitchesIn(seen_), IsEmpty());
  }
}

TEST_F(SlowNodesTest, ABusySwitchIsAskedLessAndLessOften) {
  fake_.busy_until[spine_] = fake_.now + 1s;
  fake_.probes.clear();
  EXPECT_TRUE(ReadsWholeTable(spine_));
  EXPECT_LE(ProbesAt(spine_), 208 + 15);
}

TEST_F(SlowNodesTest, ALossySwitchsTableIsReadWhole) {
  fake_.tamper = [&](const Probe& probe, Payload&) {
    return probe.reached->node != spine_ || fake_.random() % 4 != 0;
  };
  EXPECT_LT(TimeOf([&] { EXPECT_TRUE(ReadsWholeTable(spine_)); }), 5s);
}

TEST_F(SlowNodesTest, ASwitchThatIgnoresOnlyTableReadsIsGivenUpAtItsFirstBlock) {
  fake_.tamper = [&](const Probe& probe, Payload&) {
    return probe.attribute != Attribute::kLinearForwardingTable;
  };
  EXPECT_LT(TimeOf([&] { EXPECT_FALSE(ReadsWholeTable(spine_)); }), 10s);
}

TEST_F(SlowNodesTest, ASilentSwitchWithActiveLinksKeepsItsCablesAndIsReportedUntilItAnswers) {
  for (const char* name : {"spine001", "leaf005", "leaf001"}) {
    SCOPED_TRACE(name);
    const Guid node = fake_.Named(name);
    fake_.hung = {node};
    EXPECT_LT(TimeOf([&] { EXPECT_TRUE(Same(prober_.Refresh(seen_, {{node}}), seen_)); }), 3s);
    EXPECT_THAT(prober_.SilentSwitchesIn(seen_), ElementsAre(Key(node)));
    EXPECT_LT(TimeOf([&] {
                EXPECT_TRUE(Same(prober_.RefreshAll(seen_), seen_));
                EXPECT_THAT(prober_.Poll(seen_, seen_.switches()).value(), IsEmpty());
                EXPECT_FALSE(prober_.ReadTables(seen_, {{node}})[0].complete);
              }),
              kDaemonOptions.timeout);

    fake_.hung.clear();
    fake_.now += 5s;
    EXPECT_THAT(prober_.Audit(seen_, {{node}}).value(), IsEmpty());
    EXPECT_THAT(prober_.SilentSwitchesIn(seen_), IsEmpty());
  }
}

TEST_F(SlowNodesTest, ASilentSwitchIsGoneOnceItsLinksGoDown) {
  fake_.hung = {spine_};
  seen_ = prober_.Refresh(seen_, {{spine_}}).value();
  fake_.UnplugAll(spine_);
  seen_ = prober_.Refresh(seen_, {{fake_.Named("leaf004")}}).value();
  EXPECT_TRUE(Same(seen_, fake_.Truth()));
  EXPECT_THAT(prober_.SilentSwitchesIn(seen_), IsEmpty());
}

TEST_F(SlowNodesTest, AFirstSwitchThatPassesNothingOnIsAnError) {
  fake_.loss[fake_.origin] = 1;
  EXPECT_LT(TimeOf([&] { EXPECT_TRUE(absl::IsUnavailable(prober_.RefreshAll(seen_).status())); }),
            15s);
}

TEST_F(SlowNodesTest, NoTroubledNodeDelaysARepair) {
  const Guid host = fake_.Named("node0026");  // On leaf005.
  const std::vector<std::pair<const char*, std::function<void()>>> troubles = {
      {"a slow spine", [&] { fake_.service_time[spine_] = 20ms; }},
      {"a silent spine", [&] { fake_.hung = {spine_}; }},
      {"a silent first switch", [&] { fake_.hung = {fake_.Named("leaf001")}; }},
      {"a silent host", [&] { fake_.hung = {host}; }},
      {"a busy spine", [&] { fake_.busy_until[spine_] = fake_.now + 1s; }},
      {"a dead cable", [&] { fake_.loss[fake_.Port("leaf001", 7)] = 1; }},
      {"a lossy spine",
       [&] {
         for (int port = 1; port <= 12; ++port) fake_.loss[fake_.Port("spine001", port)] = 0.5;
       }},
  };
  const Fabric whole = seen_;
  for (const auto& [trouble, begin] : troubles) {
    SCOPED_TRACE(trouble);
    seen_ = fake_.fabric = whole;
    begin();
    EXPECT_LT(TimeToFindCut(fake_.Port("leaf005", 7), {fake_.Named("leaf005"), spine_}),
              8 * kDaemonOverdue);
    EXPECT_LT(TimeToFindCut(fake_.Port("leaf009", 9), {fake_.Named("leaf009")}),
              6 * kDaemonOverdue);
    fake_.service_time.clear();
    fake_.hung.clear();
    fake_.loss.clear();
    fake_.now += 2min;
    EXPECT_TRUE(Same(prober_.Resume(seen_), fake_.Truth()));
    EXPECT_FALSE(prober_.has_unfinished_work());
  }
}

TEST_F(SlowNodesTest, ADeadSpineIsFoundWithoutATimeoutThoughEveryRouteCrossedIt) {
  fake_.UnplugAll(spine_);
  std::vector<Guid> leaves(seen_.switches().begin(), seen_.switches().end());
  std::erase_if(leaves,
                [&](Guid node) { return !seen_.Find(node)->description.starts_with("leaf"); });
  const Fabric whole = seen_;
  for (const std::vector<Guid>& trapping : {leaves, std::vector{leaves.back()}}) {
    EXPECT_LT(TimeOf([&] { EXPECT_TRUE(Same(prober_.Refresh(whole, trapping), fake_.Truth())); }),
              4 * kDaemonOverdue);
    fake_.now += 1s;
  }
}

TEST_F(SlowNodesTest, BackgroundWorkYieldsToATrapAndIsResumed) {
  fake_.stalled_until[spine_] = fake_.now + 1s;
  fake_.Edit(spine_, [](Node& node) { node.description = "spine001, renamed"; });
  has_urgent_work_ = true;
  EXPECT_LT(TimeOf([&] { EXPECT_THAT(prober_.Poll(seen_, seen_.switches()).value(), IsEmpty()); }),
            5 * kDaemonOverdue);
  has_urgent_work_ = false;
  EXPECT_TRUE(prober_.has_unfinished_work());
  EXPECT_TRUE(Same(prober_.Resume(seen_), fake_.Truth()));
}

TEST_F(SlowNodesTest, ANewSwitchThatIsReadOnlyInPartWaitsForResume) {
  const Fabric whole = fake_.fabric;
  const PortId cable = fake_.Port("leaf005", 9);
  seen_ = WithoutNodes(whole, {{spine_}});
  fake_.service_time[spine_] = 20ms;
  fake_.Unplug(cable);
  seen_ = prober_.Refresh(seen_, {{cable.node}}).value();
  EXPECT_TRUE(Same(seen_, WithoutNodes(fake_.Truth(), {{spine_}})));
  EXPECT_TRUE(Same(prober_.Resume(seen_), fake_.Truth()));
  // Until a node has said who it is, only the window limits the probes through its new cables.
  fake_.most_unanswered_at.erase(spine_);
}

TEST_F(SlowNodesTest, RoutesGoRoundALossySwitch) {
  for (int port = 1; port <= 12; ++port) fake_.loss[fake_.Port("spine001", port)] = 0.3;
  std::vector<Guid> others(seen_.switches().begin(), seen_.switches().end());
  std::erase(others, spine_);
  const auto lost_in_polls = [&] {
    fake_.probes.clear();
    for (int round = 0; round < 10; ++round, fake_.now += 250ms) {
      EXPECT_THAT(prober_.Poll(seen_, others).value(), IsEmpty());
    }
    return std::ranges::count_if(fake_.probes, [](const Probe& probe) { return !probe.reached; });
  };
  EXPECT_GT(lost_in_polls(), 0);
  EXPECT_EQ(lost_in_polls(), 0);
}

TEST_F(SlowNodesTest, APortWithAnotherMKeyIsTriedLessAndLessOften) {
  const Guid host = fake_.Named("node0026");
  fake_.own_m_keys = {{host, 5}, {spine_, 6}};
  const auto audit_for = [&](Clock::duration span) {
    fake_.probes.clear();
    for (const Clock::time_point end = fake_.now + span; fake_.now < end; fake_.now += 5s) {
      EXPECT_THAT(prober_.Audit(seen_, {{fake_.Named("leaf005"), spine_}}).value(), IsEmpty());
    }
  };
  audit_for(5min);
  audit_for(5min);
  EXPECT_LE(ProbesAt(host), 5 * 4);
  EXPECT_LE(ProbesAt(spine_), 5 * 4);
  EXPECT_GT(ProbesAt(host), 0);
}

// The traps of a split are lost with its cables, so the daemon hears only of failed table writes.
TEST(SplitTest, ManyCutsAtOnceAreFoundWithinAFewTimeouts) {
  for (const std::size_t suspects : {3, 20}) {
    SCOPED_TRACE(suspects);
    FakeFabric fake(Torus(3, 2));
    fake.response_time_value = 19;
    Prober prober = fake.NewProber(kDaemonOptions, [] { return false; });
    Fabric seen = prober.Discover().value();
    // Ports 7 and 8 of the first nine switches join their plane to the other two.
    for (const Guid node : seen.switches().first(9)) {
      for (const PortNum port : {PortNum{7}, PortNum{8}}) fake.Unplug({node, port});
    }
    const Clock::time_point start = fake.now;
    seen = prober.Refresh(seen, seen.switches().last(suspects)).value();
    for (int turn = 0; turn < 100 && prober.has_unfinished_work(); ++turn) {
      seen = prober.Resume(seen).value();
    }
    EXPECT_TRUE(Same(seen, fake.Truth()));
    EXPECT_EQ(Count(seen).switches, 9);
    EXPECT_LT(fake.now - start, 2 * kDaemonOptions.timeout);
    EXPECT_THAT(prober.SilentSwitchesIn(seen), IsEmpty());
  }
}

}  // namespace
}  // namespace mapperd::test
