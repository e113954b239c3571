#include "core/fabric/find.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_join.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "core/formats/name_map.h"
#include "tests/unit/fabric/support.h"

namespace mapperd::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

// One switch with these adapters, whose LIDs start at 2.
Fabric Star(std::initializer_list<const char*> descriptions) {
  FabricBuilder builder;
  const Guid leaf = builder.AddSwitch("MF0;Leaf07:MQM8700/U1", 40);
  for (const char* description : descriptions)
    builder.Connect(leaf, builder.AddAdapter(description));
  return builder.Build();
}

// "NAME=DEVICE,DEVICE" for each host, with "?" for a GUID.
std::vector<std::string> Listed(const Fabric& fabric) {
  std::vector<std::string> listed;
  for (const Host& host : HostsOf(fabric)) {
    listed.push_back((host.source == NameSource::kGuid ? "?" : host.name) + "=" +
                     absl::StrJoin(host.devices, ","));
  }
  return listed;
}

int UnnamedPorts(const Fabric& fabric) {
  int ports = 0;
  for (const Host& host : HostsOf(fabric)) {
    if (host.source == NameSource::kGuid) ports += static_cast<int>(host.ports.size());
  }
  return ports;
}

TEST(HostsTest, GroupsAdaptersAndSortsNaturally) {
  EXPECT_THAT(Listed(Star({"n10 mlx5_10", "n9", "n10 mlx5_2 ", "n09a HCA-1"})),
              ElementsAre("n9=", "n09a=HCA-1", "n10=mlx5_2,mlx5_10"));
}

TEST(HostsTest, KnowsWhatIsNoName) {
  for (const char* text : {"", "MT4129 ConnectX7   Mellanox Technologies", "QLogic Infiniband HCA",
                           "localhost HCA-1", "localhost.localdomain mlx5_0", "Ubuntu mlx5_0",
                           "(none) HCA-1", " HCA-1", "mlx5_0", "-oProxy HCA-1", "a;b HCA-1"}) {
    EXPECT_FALSE(NamesAHost(text)) << text;
  }
  for (const char* text : {"ib01", "intel HCA-1", "ubuntu7 mlx5_0", "a.example.org qib0"}) {
    EXPECT_TRUE(NamesAHost(text)) << text;
  }
}

TEST(HostsTest, EqualNamesMergeNothingByAccident) {
  EXPECT_THAT(Listed(Star({"a mlx5_0", "A mlx5_0", "a mlx5_1"})),
              ElementsAre("?=mlx5_0", "?=mlx5_0", "?=mlx5_1"));
  EXPECT_THAT(Listed(Star({"storage left", "storage right"})), ElementsAre("?=", "?="));
}

TEST(HostsTest, AReplacedAdapterGivesUpItsName) {
  const Fabric both = Star({"a HCA-1", "a HCA-1"});
  const Fabric seen = WithoutNodes(both, std::array{both.nodes()[1].guid});
  const Fabric known = Remember(both, seen, Time{}, std::chrono::hours(1));
  EXPECT_THAT(Listed(known), ElementsAre("?=HCA-1", "a=HCA-1"));
  EXPECT_TRUE(FindEndPort(known, "a").value()->present);
}

TEST(HostsTest, TheNameMapComesFirst) {
  const Fabric fabric = Star({"x HCA-1", "y HCA-1", "a HCA-1", "b HCA-1", "c HCA-1"});
  const auto nodes = fabric.nodes();
  const NameMap names = {{nodes[1].guid, "a"},
                         {nodes[2].ports[1].guid, "a mlx5_1"},
                         {nodes[4].guid, "rack 1"},
                         {nodes[5].guid, "rack 2"}};
  EXPECT_THAT(Listed(WithNames(fabric, names)),
              ElementsAre("?=HCA-1", "a=HCA-1,mlx5_1", "rack 1=HCA-1", "rack 2=HCA-1"));
}

TEST(HostsTest, RealSites) {
  SKIP_WITHOUT_SITE_FILES();
  EXPECT_EQ(UnnamedPorts(SiteFabric("dgx-ndr.ibnet")), 74);
  const Fabric psmn = SiteFabric("psmn-x5-qdr.ibnet");
  EXPECT_EQ(UnnamedPorts(psmn), 89);
  const NameMap names = ParseNameMap("map", SiteText("psmn-x5.guid-hostname.map")).value();
  EXPECT_EQ(FindNode(WithNames(psmn, names), "r510gluster1").value()->guid, Guid{0x2c90300080e84});
  const Fabric selene = SiteFabric("selene-compute-hdr.ibnet");
  EXPECT_EQ(UnnamedPorts(selene), 0);
  EXPECT_EQ(FindEndPorts(selene, "luna-0195").value().size(), 8U);
}

TEST(NameMapTest, ReadsBothForms) {
  EXPECT_THAT(ParseNameMap("f",
                           "\xef\xbb\xbf# names\r\n"
                           "0x0A \"a # b\" # note\r\n"
                           "\r\n"
                           "  H-000000000000000b\tb  # note\r\n"
                           "12 “c”\r\n"
                           "000000000000000d\"d\"\r\n"
                           "0xa \"later\"")
                  .value(),
              UnorderedElementsAre(Pair(Guid{10}, "a # b"), Pair(Guid{11}, "b"),
                                   Pair(Guid{12}, "c"), Pair(Guid{13}, "d")));
}

TEST(NameMapTest, TheWayThatAFileWasSavedChangesNothing) {
  for (const auto& [why, text] : WaysToSave("0xa\t\"a b\"\nH-000000000000000b\tc\n")) {
    EXPECT_THAT(ParseNameMap("f", text).value(),
                UnorderedElementsAre(Pair(Guid{10}, "a b"), Pair(Guid{11}, "c")))
        << why;
  }
}

TEST(NameMapTest, ADamagedLineIsAnError) {
  for (const std::string line :
       {"0xa", "0xg \"a\"", "0xa \"a", "0xa \"a\" b", "face 0xa", "0x10000000000000000 a"}) {
    EXPECT_THAT(ErrorOf(ParseNameMap("f", "\n" + line)), StartsWith("f:2: cannot read")) << line;
  }
}

class FindTest : public ::testing::Test {
 protected:
  const Fabric fabric_ = Star({"node1 HCA-1", "luna.example.org mlx5_0", "luna.example.org mlx5_1",
                               "twin HCA-1", "twin HCA-1"});
};

TEST_F(FindTest, TakesWhatAnAdminTypes) {
  const std::pair<const char*, int> kLids[] = {
      {"NODE1 ", 2},
      {"node1.example.org", 2},
      {"west/node1", 2},
      {"node1 HCA-1", 2},
      {"node1:1", 2},
      {"luna:MLX5_1", 4},
      {"luna.example.org:mlx5_0:1", 3},
      {"leaf07", 1},
      {"MF0;Leaf07:MQM8700/U1", 1},
      {"0x0200000200000100", 2},
      {"H-0200000200000100", 2},
      {"0200:0002:0000:0201", 3},
      {"5", 5},
      {"lid:6", 6},
      {"0x6", 6},
  };
  for (const auto& [text, lid] : kLids) {
    const auto end = FindEndPort(fabric_, text, "west");
    EXPECT_TRUE(end.ok() && Raw((*end)->lid) == lid) << text << ": " << end.status();
  }
  for (const char* text : {"", ":", "east/node1", "luna.example.com", "lid:7", "node1:mlx5_0"}) {
    EXPECT_TRUE(absl::IsNotFound(FindEndPort(fabric_, text, "west").status())) << text;
  }
}

TEST_F(FindTest, NeverGuesses) {
  EXPECT_EQ(ErrorOf(FindEndPort(fabric_, "luna")),
            "\"luna\" is ambiguous: it could be luna.example.org:mlx5_0 (0x0200000200000201), "
            "luna.example.org:mlx5_1 (0x0200000200000301)");
  EXPECT_THAT(ErrorOf(FindNode(fabric_, "luna")), HasSubstr("ambiguous"));
  EXPECT_THAT(ErrorOf(FindEndPorts(fabric_, "twin")),
              AllOf(HasSubstr("0x0200000200000401"), HasSubstr("0x0200000200000501")));
}

TEST_F(FindTest, SuggestsACloseName) {
  EXPECT_THAT(ErrorOf(FindNode(fabric_, "leaf7")), HasSubstr("did you mean \"Leaf07\"?"));
  EXPECT_THAT(ErrorOf(FindPort(fabric_, "laef07:3")), HasSubstr("did you mean \"Leaf07\"?"));
  EXPECT_EQ(ErrorOf(FindNode(fabric_, "\x1b")),
            "no host or switch has the name, GUID or LID \"\\x1b\"");
}

TEST_F(FindTest, FindsPorts) {
  const Guid leaf = fabric_.switches()[0];
  for (const char* text : {"leaf07:12", "leaf07 port 12", "MF0;Leaf07:MQM8700/U1:12", "lid:1:12"}) {
    EXPECT_EQ(FindPort(fabric_, text).value(), At(leaf, 12)) << text;
  }
  EXPECT_EQ(FindPort(fabric_, "node1").value(), At(Described(fabric_, "node1 HCA-1"), 1));
  EXPECT_THAT(ErrorOf(FindPort(fabric_, "leaf07:49")), HasSubstr("has no port 49 (it has 40)"));
  EXPECT_THAT(ErrorOf(FindPort(fabric_, "leaf07")), HasSubstr("as in leaf07:1"));
}

}  // namespace
}  // namespace mapperd::test
