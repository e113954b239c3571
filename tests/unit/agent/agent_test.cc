#include "mapperd/agent/agent.h"

#include "core/fabric/generate.h"
#include "core/routing/router.h"
#include "gmock/gmock.h"
#include "tools/sim/files.h"
#include "tools/sim/process.h"

namespace mapperd::test {
namespace {

// A standalone agent that leads. It opens no socket.
class AgentTest : public testing::Test {
 protected:
  AgentTest() {
    const auto ignore = [](const auto&...) {};
    Agent::Listeners listeners;
    listeners.on_reports = ignore;
    listeners.on_leading = ignore;
    listeners.on_port_names = ignore;
    listeners.is_healthy = [] { return true; };
    EXPECT_TRUE(agent_.Start(std::move(listeners)).ok());
    agent_.SetLeading(true);
  }

  const ScratchDir run_dir_;
  StatusRegistry registry_{{}};
  MapSource source_;
  Agent agent_{{.settings = Settings(),
                .registry = registry_,
                .source = source_,
                .store = MapFileStore::Open(run_dir_.path(), {})}};
};

// Without an up-to-date membership, the coordinator would believe itself alone and skip every
// round.
TEST_F(AgentTest, TheMembershipFollowsEveryChangeInTheTree) {
  for (const char* name : {"head1", "renamed"}) {
    agent_.Report({.report = {.name = name}});
    EXPECT_TRUE(WaitUntil([&] {
      const std::vector<NodeStatus> nodes = agent_.Nodes(Map());
      return nodes.size() == 1 && nodes[0].name == name;
    })) << name;
  }
}

TEST_F(AgentTest, ActivatesEachAnnouncedMapButNeverAnEarlierOne) {
  const auto announce = [&](std::uint64_t epoch) {
    Map map{.cluster = "alpha", .epoch = Epoch{epoch}, .fabric = FatTree2(4)};
    map.routing = RouteFabric(map.fabric);
    return agent_.Announce(std::make_shared<const Map>(map), {.epoch = map.epoch}, true);
  };
  EXPECT_TRUE(announce(1));
  EXPECT_TRUE(announce(3));
  EXPECT_FALSE(announce(2));
  EXPECT_TRUE(WaitUntil([&] { return registry_.Read().active == Epoch{3}; }));
  EXPECT_THAT(registry_.Read().problems, testing::IsEmpty());
}

}  // namespace
}  // namespace mapperd::test
