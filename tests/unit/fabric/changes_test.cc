#include "core/fabric/changes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "core/fabric/routes.h"
#include "tests/unit/fabric/support.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using Kind = FabricChange::Kind;

class ChangesTest : public ::testing::Test {
 protected:
  // Shows `seen` to the map, `after` the last time, and returns the epoch's cause.
  std::string See(const Fabric& seen, std::chrono::milliseconds after = 1s) {
    now_ += after;
    const Fabric before = std::exchange(known_, Remember(known_, seen, now_, 1h));
    EXPECT_TRUE(Remember(known_, seen, now_ + 1ms, 1h) == known_);
    return Summarize(before, known_);
  }
  Fabric Without(Guid node) const { return WithoutNodes(whole_, std::array{node}); }

  const Fabric whole_ = FatTree2(4);
  const Guid leaf_ = Described(whole_, "leaf001");
  const Guid spine_ = Described(whole_, "spine001");
  const Guid host_ = Described(whole_, "node0001 HCA-1");
  Fabric known_ = whole_;
  Time now_;
};

TEST_F(ChangesTest, ARebootChangesNoDestination) {
  EXPECT_EQ(See(Without(host_)), "host left: node0001 HCA-1");
  EXPECT_EQ(known_.Find(host_)->absent_since, now_);
  EXPECT_EQ(LidsOf(known_, DestinationsOf(known_)), LidsOf(whole_, DestinationsOf(whole_)));

  const Fabric booting = Edited(whole_, host_, [](Node& node) {
    node.description = "MT4129 ConnectX7   Mellanox Technologies";
  });
  EXPECT_EQ(See(Edited(booting, host_,
                       [](Node& node) {
                         node.ports[1].lid = {};
                         node.ports[1].state = PortState::kInit;
                       })),
            "host returned: node0001 HCA-1");
  EXPECT_EQ(LidsOf(known_, DestinationsOf(known_)), LidsOf(whole_, DestinationsOf(whole_)));
  EXPECT_EQ(See(booting), "link active: leaf001 port 1 - node0001 HCA-1 port 1");
  EXPECT_EQ(See(whole_), "no change");
  EXPECT_TRUE(known_ == whole_);
}

TEST_F(ChangesTest, ACableIsRememberedUntilItsTimeIsUp) {
  const Fabric cut = WithoutLinks(whole_, std::array{At(spine_, 1)});
  EXPECT_EQ(See(cut), "link down: leaf001 port 3 - spine001 port 1");
  EXPECT_EQ(See(whole_), "link up: leaf001 port 3 - spine001 port 1");
  See(cut);
  EXPECT_EQ(known_.Find(At(leaf_, 3))->down_since, now_);
  EXPECT_EQ(known_.Find(At(leaf_, 3))->speed, Speed::kHdr);
  EXPECT_EQ(See(cut, 59min), "no change");
  EXPECT_EQ(See(cut, 1min), "link forgotten: leaf001 port 3 - spine001 port 1");
  EXPECT_TRUE(known_ == cut);
}

TEST_F(ChangesTest, ASwitchThatLeftIsNotAlsoItsLinks) {
  EXPECT_EQ(See(Without(spine_)), "switch left: spine001");
  EXPECT_EQ(Changes(whole_, known_).size(), 1U + 4U);
  EXPECT_EQ(See(Without(leaf_)), "switch left: leaf001; 2 hosts left; switch returned: spine001");
  EXPECT_EQ(See(Without(leaf_), 2h), "switch forgotten: leaf001; 2 hosts forgotten");
  EXPECT_EQ(Summarize({}, whole_), "6 switches arrived; 8 hosts arrived");
}

TEST_F(ChangesTest, ARememberedLidYieldsToAPresentPort) {
  See(Without(host_));
  See(Edited(Without(host_), Described(whole_, "node0002 HCA-1"), [](Node& node) {
    node.ports[1].lid = Lid{6};
    node.ports[1].lmc = 1;
  }));
  EXPECT_EQ(known_.Find(At(host_, 1))->lid, Lid{});
}

TEST_F(ChangesTest, NamesWhatElseChanged) {
  const auto line = [&](auto edit) { return Summarize(whole_, Edited(whole_, host_, edit)); };
  EXPECT_EQ(line([](Node& node) { node.ports[1].lanes = 1; }),
            "rate changed: leaf001 port 1 - node0001 HCA-1 port 1, from 4x HDR to 1x HDR");
  EXPECT_EQ(line([](Node& node) { node.ports[1].lid = Lid{99}; }),
            "LID changed: node0001 HCA-1 port 1, from 7 to 99");
  EXPECT_EQ(line([](Node& node) { node.description = "new \n"; }),
            "host renamed: new \\x0a, was node0001 HCA-1");
  EXPECT_EQ(line([](Node& node) { node.ports[1].mtu = 2048; }), "details changed");
  const Fabric managed({whole_.nodes().begin(), whole_.nodes().end()},
                       {{leaf_, SubnetManager::State::kMaster}});
  EXPECT_EQ(Summarize(whole_, managed), "master changed: leaf001");
  EXPECT_EQ(Summarize(managed, WithoutNodes(managed, std::array{leaf_})),
            "switch left: leaf001; 2 hosts left; master changed: none");
}

// A leaf with two hosts, of which one is plugged into `port`.
Fabric Plugged(int host, int port) {
  FabricBuilder builder;
  const Guid leaf = builder.AddSwitch("leaf", 4);
  const std::array hosts = {builder.AddHost("a"), builder.AddHost("b")};
  builder.Connect(At(leaf, port), At(hosts[host], 1));
  return ReachableFrom(builder.Build(), leaf);
}

TEST_F(ChangesTest, ACableIsForgottenOnceAnEndIsCabledElsewhere) {
  known_ = Plugged(0, 1);
  EXPECT_EQ(See(Plugged(0, 2)), "link moved: leaf port 2 - a HCA-1 port 1");
  EXPECT_TRUE(known_ == Plugged(0, 2));
  EXPECT_EQ(See(Plugged(1, 2)), "host left: a HCA-1; host arrived: b HCA-1");
  EXPECT_TRUE(known_ == Plugged(1, 2));
  std::vector<Kind> kinds;
  for (const FabricChange& change : Changes(Plugged(0, 2), known_)) kinds.push_back(change.kind);
  EXPECT_THAT(kinds,
              ElementsAre(Kind::kNodeLeft, Kind::kNodeArrived, Kind::kLinkDown, Kind::kLinkNew));
}

TEST(SummarizeTest, CountsHostsRatherThanAdapters) {
  FabricBuilder builder;
  const Guid leaf = builder.AddSwitch("leaf", 3);
  for (const char* name :
       {"luna mlx5_0", "luna mlx5_1", "Mellanox Technologies Aggregation Node"}) {
    builder.Connect(leaf, builder.AddAdapter(name));
  }
  EXPECT_EQ(Summarize(builder.Build(), {}), "switch left: leaf; host left: luna (2 adapters)");
}

TEST(ReachableTest, AnAdapterPassesNothingOn) {
  FabricBuilder builder;
  const Guid host = builder.AddHost("both", 2);
  for (const char* name : {"left", "right"}) builder.Connect(builder.AddSwitch(name, 1), host);
  const Fabric fabric = builder.Build();
  const Fabric seen = ReachableFrom(fabric, fabric.Find(At(host, 2))->guid);
  EXPECT_EQ(Count(seen), (FabricCounts{1, 1, 1}));
  EXPECT_EQ(seen.SwitchAt(0).description, "right");
  EXPECT_TRUE(ReachableFrom(fabric, Guid{1}).nodes().empty());
}

// Random fabrics share their GUIDs, so going from one to another recables everything.
TEST(RememberTest, CablesAlwaysNameEachOther) {
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937 random(seed);
    Fabric known;
    for (int step = 0; step < 12; ++step) {
      const Fabric whole = RandomFabric(seed + step / 4, 6);
      const Guid node = whole.nodes()[random() % whole.nodes().size()].guid;
      const Fabric seen = WithoutNodes(CutCables(whole, 30, random()), std::array{node});
      const Time now{step * 1s};
      const Fabric before = std::exchange(known, Remember(known, seen, now, 3s));
      ASSERT_TRUE(Present(known) == seen);
      ASSERT_TRUE(Remember(known, seen, now + 1ms, 3s) == known);
      ASSERT_FALSE(Summarize(before, known).empty());
      for (const Node& owner : known.nodes()) {
        for (int number = 1; std::cmp_less(number, owner.ports.size()); ++number) {
          const Port& port = owner.ports[number];
          if (!port.peer) continue;
          const Port* far = known.Find(*port.peer);
          ASSERT_TRUE(far && far->peer == At(owner.guid, number));
          ASSERT_EQ(far->down_since, port.down_since);
        }
      }
    }
  }
}

}  // namespace
}  // namespace mapperd::test
