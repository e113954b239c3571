#include "core/fabric/cabling.h"

#include <map>
#include <random>
#include <set>

#include "core/fabric/find.h"
#include "core/fabric/generate.h"
#include "core/fabric/labels.h"
#include "core/fabric/remember.h"
#include "fmt/core.h"
#include "gmock/gmock.h"

namespace mapperd {
namespace {

using Cable = CablingDifferences::Cable;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;
using testing::UnorderedElementsAre;

// A fabric in a technician's hands.
class Room {
 public:
  explicit Room(const Fabric& fabric) {
    for (const Node& node : fabric.nodes()) nodes_[node.guid] = node;
  }

  Node& node(Guid guid) { return nodes_.at(guid); }
  Port& port(PortId id) { return node(id.node).port(id.port); }

  // Returns the far end.
  PortId Unplug(PortId end) {
    const PortId far = *port(end).peer;
    for (const PortId id : {end, far}) port(id) = {.guid = port(id).guid, .lid = port(id).lid};
    return far;
  }
  void Plug(PortId a, PortId b) {
    port(a).peer = b;
    port(b).peer = a;
    port(a).state = port(b).state = PortState::kActive;
  }
  void Swap(PortId a, PortId b) {
    const PortId from_a = Unplug(a);
    const PortId from_b = Unplug(b);
    Plug(from_a, b);
    Plug(from_b, a);
  }
  // Returns the new node, which has the old one's cables.
  Node& Replace(Guid old) {
    const auto other = [](Guid guid) { return Guid{Raw(guid) | 1ULL << 63}; };
    Node fresh = nodes_.extract(old).mapped();
    fresh.guid = other(old);
    for (Port& end : fresh.ports) {
      if (end.guid != Guid{}) end.guid = other(end.guid);
      if (!end.peer) continue;
      (end.peer->node == old ? *end.peer : *port(*end.peer).peer).node = fresh.guid;
    }
    return nodes_[fresh.guid] = fresh;
  }

  Fabric Seen() const {
    std::vector<Node> nodes;
    nodes.reserve(nodes_.size());
    for (const auto& [guid, node] : nodes_) nodes.push_back(node);
    return Fabric(std::move(nodes));
  }

 private:
  std::map<Guid, Node> nodes_;
};

class CablingTest : public testing::Test {
 protected:
  PortId At(const char* name) const { return FindPort(plan_, name).value(); }
  Guid Named(const char* name) const { return FindNode(plan_, name).value()->guid; }

  // Every difference of the room from the plan, in short.
  std::vector<std::string> Differences() const { return Differences(room_.Seen()); }
  std::vector<std::string> Differences(const Fabric& found) const {
    auto labels = LabelsOf(found);
    labels.merge(LabelsOf(plan_));
    const auto text = [&](const Cable& cable) {
      return fmt::format("{}:{} {}:{}", labels[cable.first.node], Raw(cable.first.port),
                         labels[cable.second.node], Raw(cable.second.port));
    };
    const CablingDifferences differences = CompareCabling(plan_, found);
    std::vector<std::string> lines;
    lines.reserve(differences.missing.size());
    for (const Cable& cable : differences.missing) lines.push_back("missing " + text(cable));
    for (const Cable& cable : differences.extra) lines.push_back("extra " + text(cable));
    for (const auto& move : differences.moved) {
      lines.push_back(fmt::format("{} {} > {}", move.swapped_with ? "swapped" : "moved",
                                  text(move.planned), text(move.found)));
    }
    for (const auto& pair : differences.replaced)
      lines.push_back("replaced " + labels[pair.planned]);
    return lines;
  }

  const Fabric plan_ = FatTree2(4);  // Each leaf has hosts in ports 1 and 2, and spines in 3 and 4.
  Room room_{plan_};
};

TEST_F(CablingTest, SwappedCablesAreOnePairOfMoves) {
  room_.Swap(At("leaf001:1"), At("leaf002:2"));
  room_.Swap(At("spine001:3"), At("spine002:4"));
  EXPECT_THAT(Differences(),
              ElementsAre("swapped node0001 HCA-1:1 leaf001:1 > node0001 HCA-1:1 leaf002:2",
                          "swapped node0004 HCA-1:1 leaf002:2 > node0004 HCA-1:1 leaf001:1",
                          "swapped leaf003:3 spine001:3 > leaf003:3 spine002:4",
                          "swapped leaf004:4 spine002:4 > leaf004:4 spine001:3"));
}

TEST_F(CablingTest, ACableMayMoveAtBothEnds) {
  for (const char* name : {"leaf001", "spine001"}) room_.node(Named(name)).ports.emplace_back();
  room_.Unplug(At("leaf001:3"));
  room_.Plug({Named("leaf001"), PortNum{5}}, {Named("spine001"), PortNum{5}});
  EXPECT_THAT(Differences(), ElementsAre("moved leaf001:3 spine001:1 > leaf001:5 spine001:5"));
}

TEST_F(CablingTest, ACableThatIsDownIsMissingButStatesAndLidsAreNoCabling) {
  room_.port(At("leaf001:4")).state = PortState::kInit;
  room_.port(At("node0001")).lid = Lid{99};
  room_.Unplug(At("leaf001:3"));
  const Fabric known = Remember(plan_, room_.Seen(), Time{}, std::chrono::hours(1));
  EXPECT_THAT(Differences(known), ElementsAre("missing leaf001:3 spine001:1"));
  EXPECT_THAT(CompareCabling(plan_, known).others, SizeIs(2));
  // As the plan, that map asks nothing of the cable.
  EXPECT_TRUE(CompareCabling(known, known).AsPlanned());
  EXPECT_TRUE(CompareCabling(known, plan_).AsPlanned());
}

TEST_F(CablingTest, NewHardwareInTheOldPlaceIsNoCablingFault) {
  room_.Replace(Named("node0001"));
  room_.Replace(Named("node0002")).description = "MT4123 ConnectX6 Mellanox Technologies";
  room_.Replace(Named("node0003")).description = "NODE0003.example.org mlx5_0";
  room_.Replace(Named("leaf001")).description = "MF0;switch-b87b40:MQM8700/U1";
  room_.Replace(Named("spine001")).description = "Quantum Mellanox Technologies";
  EXPECT_THAT(
      Differences(),
      UnorderedElementsAre("replaced node0001 HCA-1", "replaced node0002 HCA-1",
                           "replaced node0003 HCA-1", "replaced leaf001", "replaced spine001"));
  EXPECT_THAT(CompareCabling(plan_, room_.Seen()).others, IsEmpty());
}

TEST_F(CablingTest, HostsThatExchangeTheirCardsKeepTheirCables) {
  room_.Swap(At("leaf001:1"), At("leaf002:1"));
  std::swap(room_.node(Named("node0001")).description, room_.node(Named("node0003")).description);
  EXPECT_THAT(Differences(), SizeIs(2));
  EXPECT_TRUE(CompareCabling(plan_, room_.Seen()).AsPlanned());
  EXPECT_THAT(CompareCabling(plan_, room_.Seen()).others, IsEmpty());
}

TEST_F(CablingTest, AnotherHostOrAdapterInThePlaceIsNoReplacement) {
  room_.Replace(Named("node0001")).description = "login HCA-1";
  room_.Replace(Named("node0002")).description = "node0002 HCA-2";
  EXPECT_THAT(Differences(),
              ElementsAre("missing node0001 HCA-1:1 leaf001:1", "extra login HCA-1:1 leaf001:1",
                          "moved leaf001:2 node0002 HCA-1:1 > leaf001:2 node0002 HCA-2:1"));
}

TEST(CablingOfStrangersTest, OneUniqueDescriptionPlacesAllTheRest) {
  Room room(FatTree2(4));
  const Fabric named = room.Seen();
  for (const Node& node : named.nodes()) room.node(node.guid).description = "Mellanox Technologies";
  room.node(named.switches()[0]).description = "rack 5 top";
  const Fabric plan = room.Seen();
  for (const Node& node : plan.nodes()) room.Replace(node.guid);
  EXPECT_TRUE(CompareCabling(plan, room.Seen()).AsPlanned());
}

std::set<Cable> CablesOf(const Fabric& fabric) {
  std::set<Cable> cables;
  for (const Node& node : fabric.nodes()) {
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      const PortId end{node.guid, static_cast<PortNum>(number)};
      if (node.ports[number].peer) cables.insert(std::minmax(end, *node.ports[number].peer));
    }
  }
  return cables;
}

// Random work on random fabrics. Whatever is done, the differences turn the plan into the fabric;
// and new hardware throughout, under the same names, changes none of them.
TEST(CablingPropertyTest, TheDifferencesAreTheWorkThatWasDone) {
  std::size_t moves = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937_64 random(seed);
    const Fabric plan = RandomFabric(seed, 3 + seed % 10);
    Room room(plan);
    std::vector<PortId> ports;
    for (const Guid guid : plan.switches()) {
      for (std::size_t number = 1; number < plan.Find(guid)->ports.size(); ++number) {
        ports.push_back({guid, static_cast<PortNum>(number)});
      }
    }
    const bool only_moves = seed % 2 == 0;
    for (int step = 0; step < 6; ++step) {
      const PortId a = ports[random() % ports.size()];
      const PortId b = ports[random() % ports.size()];
      // Each cable is touched once, or a move could hide behind another.
      const auto untouched = [&](PortId end) {
        return !room.port(end).peer || room.port(end).peer == plan.Find(end)->peer;
      };
      if (a == b || room.port(a).peer == b || !untouched(a) || !untouched(b)) continue;
      if (!room.port(a).peer) {
        if (!only_moves && !room.port(b).peer) room.Plug(a, b);
      } else if (!only_moves && random() % 2 == 0) {
        room.Unplug(a);
      } else if (room.port(b).peer) {
        room.Swap(a, b);
      } else {
        room.Plug(room.Unplug(a), b);
      }
    }
    const Fabric found = room.Seen();
    const CablingDifferences differences = CompareCabling(plan, found);
    std::set<Cable> cables = CablesOf(plan);
    const auto sorted = [](const Cable& c) -> Cable { return std::minmax(c.first, c.second); };
    for (const Cable& cable : differences.missing) ASSERT_EQ(cables.erase(sorted(cable)), 1U);
    for (const auto& move : differences.moved) ASSERT_EQ(cables.erase(sorted(move.planned)), 1U);
    for (const Cable& cable : cables) ASSERT_EQ(found.Find(cable.first)->peer, cable.second);
    for (const Cable& cable : differences.extra) ASSERT_TRUE(cables.insert(sorted(cable)).second);
    for (const auto& move : differences.moved)
      ASSERT_TRUE(cables.insert(sorted(move.found)).second);
    ASSERT_EQ(cables, CablesOf(found));
    ASSERT_TRUE(!only_moves || (differences.missing.empty() && differences.extra.empty()));
    moves += differences.moved.size();

    for (const Node& node : plan.nodes()) room.Replace(node.guid);
    const CablingDifferences delivered = CompareCabling(plan, room.Seen());
    ASSERT_EQ(delivered.replaced.size(), plan.nodes().size());
    ASSERT_EQ(delivered.missing, differences.missing);
    ASSERT_EQ(delivered.extra.size(), differences.extra.size());
    ASSERT_EQ(delivered.moved.size(), differences.moved.size());
  }
  EXPECT_GT(moves, 1000U);
}

}  // namespace
}  // namespace mapperd
