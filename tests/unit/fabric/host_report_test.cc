#include "core/fabric/host_report.h"

#include <gmock/gmock.h>

#include "absl/strings/str_join.h"
#include "core/fabric/changes.h"
#include "core/fabric/find.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "fmt/core.h"
#include "tests/unit/fabric/support.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;
using Report = std::shared_ptr<const HostReport>;

class HostReportTest : public testing::Test {
 protected:
  void Build(std::initializer_list<const char*> descriptions) {
    FabricBuilder builder;
    const Guid leaf = builder.AddSwitch("leaf", 8);
    for (const char* description : descriptions) {
      builder.Connect(leaf, adapters_.emplace_back(builder.AddAdapter(description)));
    }
    fabric_ = seen_ = builder.Build();
  }
  // Adapter N is the device mlx5_N.
  Report Of(std::string name, std::initializer_list<int> adapters, std::uint64_t boot = 1) const {
    HostReport report{std::move(name), boot};
    for (const int n : adapters) {
      report.ports.push_back({seen_.Find(adapters_[n])->ports[1].guid, fmt::format("mlx5_{}", n)});
    }
    return std::make_shared<const HostReport>(std::move(report));
  }
  // Returns what changed.
  std::string Hear(const std::vector<Report>& reports) {
    const std::optional<Fabric> next = WithReports(fabric_, reports);
    if (!next) return "nothing";
    const Fabric before = std::exchange(fabric_, *next);
    return Summarize(before, fabric_);
  }
  void Lose(int adapter) {
    fabric_ = Remember(fabric_, WithoutNodes(seen_, {&adapters_[adapter], 1}), {}, 1h);
  }
  std::vector<std::string> Hosts() const {
    std::vector<std::string> hosts;
    for (const Host& host : HostsOf(fabric_)) {
      hosts.push_back(fmt::format("{} {} {}", ToString(host.source),
                                  host.source == NameSource::kGuid ? "?" : host.name,
                                  absl::StrJoin(host.devices, ",")));
    }
    return hosts;
  }

  std::vector<Guid> adapters_;
  Fabric seen_, fabric_;
};

TEST_F(HostReportTest, TellsOfEachHostOnce) {
  Build({"", "", "", ""});
  EXPECT_EQ(Hear({Of("node7", {0, 1}), Of("a", {2}), Of("b", {3})}), "3 hosts reported");
  EXPECT_EQ(Hear({Of("node7", {0, 1})}), "nothing");
  EXPECT_EQ(Hear({Of("node7", {0, 1}, 2)}), "host rebooted: node7");
  EXPECT_EQ(Hear({Of("c", {3})}), "host reported: c");
  const Fabric before = fabric_;
  Lose(2);
  EXPECT_EQ(Summarize(before, fabric_), "host left: a mlx5_2");
}

TEST_F(HostReportTest, APortThatIsNotActiveYetKeepsItsKeys) {
  Build({"a"});
  HostReport active = *Of("a", {0});
  active.ports[0].subnet_prefix = 0xfe80ULL << 48;
  active.ports[0].keys = {PKey{0xffff}};
  Hear({std::make_shared<const HostReport>(active)});
  Hear({Of("a", {0}, 2)});
  active.incarnation = 2;
  EXPECT_EQ(*fabric_.Find(adapters_[0])->reported.host, active);
}

TEST_F(HostReportTest, AHostThatComesBackHasNoIncarnationUntilItReports) {
  Build({"a", "a", "b", "b"});
  Hear({Of("a", {0, 1}, 7), Of("b", {2, 3}, 8)});
  const Fabric away = Remember(fabric_, WithoutNodes(seen_, {adapters_.data(), 3}), Time{1s}, 1h);
  EXPECT_FALSE(WithoutStaleIncarnations(fabric_, away));
  const Fabric back = Remember(away, WithoutNodes(seen_, {adapters_.data(), 1}), Time{2s}, 1h);
  fabric_ = WithoutStaleIncarnations(away, back).value();
  const auto boots = [&] {
    std::string text;
    for (const Guid node : adapters_) {
      text += std::to_string(fabric_.Find(node)->reported.host->incarnation);
    }
    return text;
  };
  EXPECT_EQ(boots(), "0088");
  Hear({Of("a", {0, 1}, 7)});  // Only its links had failed.
  EXPECT_EQ(boots(), "7788");
}

TEST_F(HostReportTest, RivalsAndStrangePortsChangeNothing) {
  Build({""});
  EXPECT_EQ(Hear({Of("a", {0}), Of("b", {0})}), "host reported: a");
  EXPECT_EQ(Hear({Of("b", {0}), Of("a", {0})}), "nothing");
  const HostReport stray{.name = "c", .ports = {{Guid{5}}, {seen_.switches()[0]}}};
  EXPECT_EQ(Hear({std::make_shared<const HostReport>(stray)}), "nothing");
  EXPECT_EQ(Hear({Of("b", {0})}), "host reported: b");
}

TEST_F(HostReportTest, IsRememberedAndNeverSeen) {
  Build({"", ""});
  Hear({Of("a", {0})});
  const Fabric known = fabric_;
  EXPECT_TRUE(Present(known) == seen_);
  Lose(0);
  EXPECT_TRUE(Remember(fabric_, seen_, {}, 1h) == known);
}

TEST_F(HostReportTest, TheNameMapComesBeforeTheAgentAndTheDescriptionAfter) {
  Build({"old HCA-1", "other HCA-1", "x HCA-1", "y HCA-1", "z HCA-1"});
  fabric_ = Edited(fabric_, adapters_[3], [](Node& node) { node.mapped_name = "mapped"; });
  Hear({Of("new", {0, 1}), Of("unmapped", {2, 3})});
  EXPECT_THAT(Hosts(), ElementsAre("name-map mapped mlx5_2,mlx5_3", "agent new mlx5_0,mlx5_1",
                                   "description z HCA-1"));
  EXPECT_EQ(FindEndPort(fabric_, "NEW:mlx5_1").value()->id.node, adapters_[1]);
}

TEST_F(HostReportTest, AnAgentWithNoNameStillJoinsItsAdapters) {
  Build({"", "a HCA-2", "", "", ""});
  Hear({Of("localhost.localdomain", {0, 1}), Of("", {2, 3}), Of("b; rm", {4})});
  EXPECT_THAT(Hosts(), UnorderedElementsAre("description a mlx5_0,mlx5_1", "guid ? mlx5_2,mlx5_3",
                                            "guid ? mlx5_4"));
}

TEST_F(HostReportTest, AgentsWithOneNameNeverMerge) {
  Build({"a HCA-1", "", "twin HCA-1", "twin HCA-2"});
  Hear({Of("clone", {0}), Of("Clone", {1}), Of("twin", {2}), Of("twin", {3})});
  EXPECT_THAT(Hosts(), UnorderedElementsAre("description a mlx5_0", "guid ? mlx5_1",
                                            "guid ? mlx5_2", "guid ? mlx5_3"));
  Lose(2);  // As when an adapter is replaced.
  EXPECT_THAT(Hosts(), UnorderedElementsAre("description a mlx5_0", "guid ? mlx5_1",
                                            "guid ? mlx5_2", "agent twin mlx5_3"));
}

TEST_F(HostReportTest, AnAdapterThatTheAgentHasNotSeenJoinsOnlyWithADeviceOfItsOwn) {
  Build({"", "a mlx5_1", "", "b mlx5_2"});
  Hear({Of("a", {0}), Of("b", {2})});
  EXPECT_THAT(Hosts(),
              UnorderedElementsAre("agent a mlx5_0,mlx5_1", "agent b mlx5_2", "guid ? mlx5_2"));
}

}  // namespace
}  // namespace mapperd::test
