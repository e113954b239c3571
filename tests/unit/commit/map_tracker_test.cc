#include "core/commit/map_tracker.h"

#include "gtest/gtest.h"

namespace mapperd::commit {
namespace {

// `routes` stands for the map's LFTs.
MapPtr MapOf(std::uint64_t epoch, std::uint64_t routes) {
  Map map{.epoch = Epoch{epoch}, .fabric = Fabric({Node{.guid = Guid{1}, .ports = {Port{}}}})};
  map.routing.routes.switches = {Guid{routes}};
  return std::make_shared<const Map>(std::move(map));
}

TEST(MapTrackerTest, ProvisionalRoutesStayTheBaseUntilACommitAdoptsThem) {
  MapTracker maps;
  ASSERT_TRUE(maps.Follow(MapOf(3, 1), false));
  EXPECT_FALSE(maps.Follow(MapOf(2, 1), false));
  maps.SetLocalMaster(true);
  maps.SetProvisional(*MapOf(9, 2));
  EXPECT_EQ(*maps.base(), *MapOf(3, 2));
  EXPECT_FALSE(maps.Follow(MapOf(4, 3), false));
  maps.Rebase(MapOf(5, 4));
  EXPECT_EQ(*maps.base(), *MapOf(5, 2));
  EXPECT_TRUE(maps.is_provisional());
  maps.Commit(MapOf(6, 2));
  EXPECT_FALSE(maps.is_provisional());
}

TEST(MapTrackerTest, RoutesKeepThePolicyThatTheyWereMadeForSoThatARepairSeesANewDrain) {
  MapTracker maps;
  maps.SetLocalMaster(true);
  maps.Commit(MapOf(2, 2));
  Map drained = *MapOf(3, 3);
  drained.policy.drained_nodes = {Guid{9}};
  maps.Rebase(std::make_shared<const Map>(drained));
  EXPECT_EQ(maps.base()->policy, Policy());
  EXPECT_EQ(maps.committed()->policy, drained.policy);
}

TEST(MapTrackerTest, WhatWasCommittedButNeverInstalledIsNoBase) {
  MapTracker maps;
  maps.SetLocalMaster(true);
  maps.Rebase(MapOf(1, 1));
  maps.Commit(MapOf(2, 2));
  maps.Rebase(MapOf(3, 2));
  EXPECT_FALSE(maps.is_provisional());
  maps.Rebase(MapOf(4, 3));
  EXPECT_EQ(*maps.base(), *MapOf(4, 2));
}

TEST(MapTrackerTest, ARepairWhoseCommitTookEffectAfterAllNeedsNoOther) {
  MapTracker maps;
  maps.SetLocalMaster(true);
  maps.Rebase(MapOf(1, 1));
  maps.SetProvisional(*MapOf(2, 2));
  maps.Rebase(MapOf(2, 2));
  EXPECT_FALSE(maps.is_provisional());
}

TEST(MapTrackerTest, ProvisionalRoutesEndWithTheirMaster) {
  MapTracker maps;
  maps.SetLocalMaster(true);
  maps.SetProvisional(*MapOf(0, 2));
  maps.SetLocalMaster(false);
  maps.Rebase(MapOf(1, 1));
  EXPECT_EQ(*maps.base(), *MapOf(1, 1));
}

}  // namespace
}  // namespace mapperd::commit
