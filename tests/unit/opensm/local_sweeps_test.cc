#include "mapperd/opensm/logic/local_sweeps.h"

#include "gmock/gmock.h"
#include "tests/unit/opensm/ring_subnet.h"

namespace mapperd::opensm {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

Routes BlankRoutes(std::size_t count) {
  Routes routes;
  for (std::size_t i = 0; i < count; ++i) {
    routes.switches.push_back(RingSubnet::SwitchGuid(i));
    routes.destinations.push_back({RingSubnet::HostGuid(i)});
    routes.columns.push_back(MakeColumn(Entries(count, kNoRoute)));
  }
  return routes;
}

class LocalSweepsTest : public testing::Test {
 protected:
  static constexpr std::size_t kSwitches = 4;

  LocalSweepsTest() { sweeps_.Update(true); }

  LocalSweep SweepLocally() {
    EXPECT_TRUE(sweeps_.IsDue());
    sweeps_.OnLocalSweepStart();
    LocalSweep sweep = sweeps_.Take();
    sweeps_.OnSweepEnd();
    return sweep;
  }

  // The paths of a wave whose map lacks the link at this port of the first switch.
  std::shared_ptr<const SwitchPaths> PathsWithout(int port) const {
    SwitchPaths paths;
    for (std::size_t i = 0; i < kSwitches; ++i) paths[RingSubnet::SwitchGuid(i)];
    paths[first_].unlinked_ports = {static_cast<PortNum>(port)};
    return std::make_shared<const SwitchPaths>(std::move(paths));
  }

  RingSubnet ring_{BlankRoutes(kSwitches)};
  LocalSweeps sweeps_{ring_};
  const Guid first_ = RingSubnet::SwitchGuid(0);
  const Guid second_ = RingSubnet::SwitchGuid(1);
};

TEST_F(LocalSweepsTest, ChangesThatComeTogetherShareASweep) {
  EXPECT_FALSE(sweeps_.IsDue());
  ASSERT_TRUE(sweeps_.Add(first_));
  sweeps_.OnLocalSweepStart();
  ASSERT_TRUE(sweeps_.Add(second_));
  EXPECT_THAT(sweeps_.Take().switches, ElementsAre(first_, second_));

  ASSERT_TRUE(sweeps_.Add(first_));
  EXPECT_FALSE(sweeps_.IsDue()) << "sweeps never overlap";
  sweeps_.OnSweepEnd();
  EXPECT_THAT(SweepLocally().switches, ElementsAre(first_));
  EXPECT_FALSE(ring_.is_sweep_due);
}

TEST_F(LocalSweepsTest, AFullSweepThatIsDueGoesFirstAndCoversTheQueue) {
  sweeps_.Add(first_);
  ring_.is_sweep_due = true;
  EXPECT_FALSE(sweeps_.IsDue());
  ring_.is_sweep_due = false;
  sweeps_.OnFullSweepStart();
  sweeps_.OnSweepEnd();
  EXPECT_FALSE(sweeps_.IsDue());
}

TEST_F(LocalSweepsTest, OnlyLostLinksBetweenSwitchesRestartAFullDiscoveryWithoutLimit) {
  const auto has_restarted = [&] { return std::exchange(ring_.is_sweep_due, false); };
  sweeps_.OnWave(PathsWithout(0));
  sweeps_.OnFullSweepStart();
  for (const bool restarts : {true, true, false}) {
    sweeps_.Add(first_);
    sweeps_.Add(second_);
    EXPECT_EQ(has_restarted(), restarts);
  }
  EXPECT_TRUE(ring_.is_light_sweep_due) << "in case the full sweep ends early";
  sweeps_.OnWave(PathsWithout(3));
  EXPECT_FALSE(has_restarted()) << "a host has left";
  sweeps_.OnWave(PathsWithout(1));
  EXPECT_TRUE(has_restarted());
  sweeps_.Add(second_);
  EXPECT_TRUE(has_restarted());
}

TEST_F(LocalSweepsTest, AnErrorMakesTheNextSweepAFullOne) {
  ring_.has_error = true;
  sweeps_.Add(first_);
  EXPECT_FALSE(sweeps_.IsDue());
  EXPECT_TRUE(ring_.is_sweep_due);
}

TEST_F(LocalSweepsTest, OpenSmGetsItsTrapsBackWithThoseThatWait) {
  sweeps_.Add(first_);
  sweeps_.Update(false);
  EXPECT_FALSE(ring_.suppresses_sweeps);
  EXPECT_TRUE(ring_.is_sweep_due);
  EXPECT_FALSE(sweeps_.Add(second_));
}

TEST_F(LocalSweepsTest, AnOpenSmThatWasNotTestedHasNone) {
  ring_.supports_local_sweeps = false;
  sweeps_.Update(true);
  EXPECT_FALSE(sweeps_.Add(first_));
}

TEST_F(LocalSweepsTest, LaterLocalSweepsDoNotPutOffTheAudit) {
  ring_.now += 2h;
  sweeps_.Update(true);
  EXPECT_FALSE(ring_.is_sweep_due) << "there has been no local sweep to audit";
  for (int minutes = 0; minutes < 60; minutes += 10) {
    EXPECT_FALSE(ring_.is_sweep_due) << minutes;
    sweeps_.Add(first_);
    SweepLocally();
    ring_.now += 10min;
    sweeps_.Update(true);
  }
  EXPECT_TRUE(ring_.is_sweep_due);
}

}  // namespace
}  // namespace mapperd::opensm
