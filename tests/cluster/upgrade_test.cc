// A rolling upgrade from the released build in $MAPPERD_RELEASED_BUILD. `tools/dev upgrade` builds
// that release and runs this; ctest does not.
#include "fmt/core.h"
#include "mapclient_names.h"
#include "tests/cluster/cluster_test.h"

namespace mapperd::test {
namespace {

enum class Order { kCandidatesFirst, kAgentsFirst };

class UpgradeTest : public ClusterTest, public testing::WithParamInterface<Order> {
 protected:
  void SetUp() override {
    const char* build = std::getenv("MAPPERD_RELEASED_BUILD");
    ASSERT_NE(build, nullptr) << "run this through `tools/dev upgrade`";
    released_ = build;
    SKIP_WITHOUT_NAMESPACES();
  }

  // Starts names_user_main.cc of the release, which links that release's libmapclient.
  Process StartReleasedJob(const ClusterNode& node) {
    return Must(Process::StartWithConsole(
        {.argv = {released_ / "test-bin/names-user", node.run_dir(), "0"}}));
  }

  void ExpectRepairAndRecovery(PortId cable) {
    const Map before = cluster().Converge(whole());
    Must(sim().Unlink(cable));
    cluster().Converge(Without(cable));
    EXPECT_EQ(jobs().Take(before, WithoutLinks(before.fabric, std::array{cable})).lost_unharmed,
              0U);
    Must(sim().ReLink(cable));
    EXPECT_EQ(ExpectAllWell(whole()).routing.routes, before.routing.routes);
  }

  std::filesystem::path released_;
};

TEST_P(UpgradeTest, NodesUpgradeOneAtATimeUnderTrafficAndAReleasedJobKeepsItsNames) {
  ClusterOptions options = FullSize();
  options.build = released_;  // The OpenSMs keep the released plug-in to the end.
  Make(options);
  BringUp();
  Process publisher = StartReleasedJob(agent(4));
  Process reader = StartReleasedJob(agent(20));
  const std::string ok = std::to_string(MAPC_OK);
  ASSERT_EQ(Must(publisher.Ask("publish name0 port0 0", "\n")), ok);

  std::vector<ClusterNode*> order;
  for (ClusterNode& node : cluster().nodes()) order.push_back(&node);
  if (GetParam() == Order::kAgentsFirst) std::ranges::reverse(order);
  int upgraded = 0;
  for (ClusterNode* node : order) {
    SCOPED_TRACE("after the upgrade of " + node->name());
    const std::uint64_t writes = Writes();
    EXPECT_EQ(node->Terminate(), 0);
    node->setup().program = Built("bin/mapperd");
    node->Start();
    ExpectAllWell(whole());
    EXPECT_EQ(Writes(), writes);

    ++upgraded;
    EXPECT_EQ(Must(publisher.Ask(fmt::format("publish name{0} port{0} 0", upgraded), "\n")), ok);
    for (const int name : {0, upgraded}) {
      EXPECT_EQ(Must(reader.Ask(fmt::format("lookup name{} - 10000", name), "\n")),
                fmt::format("port{}", name));
    }
    if (node->name().starts_with("head") || upgraded == std::ssize(order) / 2) {
      ExpectRepairAndRecovery(Cable(2 + upgraded % 5, 6));
    }
  }
  ExpectOnlyCommittedMaps();
}

INSTANTIATE_TEST_SUITE_P(, UpgradeTest,
                         testing::Values(Order::kCandidatesFirst, Order::kAgentsFirst));

}  // namespace
}  // namespace mapperd::test
