// The layout, the loads, and the data that mapctl gives the page.
#include <random>

#include "absl/strings/match.h"
#include "core/fabric/generate.h"
#include "core/fabric/labels.h"
#include "core/formats/dump.h"
#include "core/routing/router.h"
#include "core/verify/trace.h"
#include "fmt/core.h"
#include "gmock/gmock.h"
#include "tests/unit/draw/drawn.h"
#include "tools/mapctl/draw/layout.h"
#include "tools/mapctl/draw/load.h"

namespace mapperd::test {
namespace {

namespace draw = mapctl::draw;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

// Traces every pair of hosts on its own.
draw::Loads Recount(const Fabric& fabric, const Routes& routes) {
  draw::Loads loads;
  for (const EndPort& from : fabric.end_ports()) {
    for (const EndPort& to : fabric.end_ports()) {
      if (from.role != EndPort::Role::kHost || to.role != from.role || &from == &to) continue;
      const Route route = Trace(fabric, routes, from, {to.guid});
      if (route.ending != Ending::kDelivered) continue;
      ++loads[from.id];
      for (const Hop& hop : route.hops) ++loads[{hop.node, hop.out}];
    }
  }
  return loads;
}

TEST(LoadTest, EqualsAPlainRecountEvenWithBrokenTables) {
  for (std::uint64_t seed = 1; seed <= 40; ++seed) {
    const Fabric fabric = RandomFabric(seed, 2 + seed % 12);
    Routes routes = RouteFabric(fabric).routes;
    std::mt19937_64 random(seed);
    for (Column& column : routes.columns) {
      Entries entries = *column;
      if (random() % 3 == 0) entries[random() % entries.size()] = PortNum(random() % 8);
      column = MakeColumn(entries);
    }
    EXPECT_TRUE(draw::CountLoads(fabric, routes) == Recount(fabric, routes)) << "seed " << seed;
  }
}

// Each switch and each host's port has a place of its own.
void ExpectSound(const Fabric& fabric, const draw::Layout& layout) {
  std::map<int, std::vector<draw::Span>> lines;
  for (Row row = 0; row < fabric.switches().size(); ++row) {
    lines[layout.tiers[row]].push_back(layout.spans[row]);
  }
  std::multiset<PortId> stacked;
  for (const draw::Layout::Stack& stack : layout.stacks) {
    lines[-1].push_back(stack.span);
    stacked.insert(stack.ports.begin(), stack.ports.end());
  }
  for (auto& [tier, spans] : lines) {
    std::ranges::sort(spans, {}, &draw::Span::start);
    double end = 0;
    for (const draw::Span& span : spans) {
      EXPECT_GT(span.width, 0) << "tier " << tier;
      EXPECT_GT(span.start, end - 1e-9) << "tier " << tier;
      end = span.start + span.width;
    }
    EXPECT_LT(end, 1 + 1e-9) << "tier " << tier;
  }
  for (const EndPort& end : fabric.end_ports()) {
    EXPECT_EQ(stacked.count(end.id), end.role == EndPort::Role::kHost ? 1U : 0U);
  }
}

// How many groups there are of each kind and size.
std::map<std::string, int> Groups(const draw::Layout& layout) {
  std::map<std::string, int> counts;
  for (const draw::Layout::Group& group : layout.groups) {
    ++counts[fmt::format("{} of {}", group.is_pod ? "pod" : "plane", group.members.size())];
  }
  return counts;
}

TEST(LayoutTest, NothingOverlapsOrIsLeftOut) {
  FabricBuilder pair;
  pair.Connect(pair.AddHost("one"), pair.AddHost("two"));
  std::vector<Fabric> fabrics = {Fabric(), pair.Build(), FatTree2(6), Torus(3, 2), Dragonfly(2)};
  for (std::uint64_t seed = 1; seed <= 40; ++seed) {
    fabrics.push_back(RandomFabric(seed, 1 + seed % 20));
    fabrics.push_back(CutCables(FatTree3(6), 30, seed));
  }
  for (const Fabric& fabric : fabrics) {
    SCOPED_TRACE(&fabric - fabrics.data());
    ExpectSound(fabric, draw::LayOut(fabric));
  }
}

TEST(LayoutTest, ATreeHasPodsAndPlanesAndAMeshIsARing) {
  EXPECT_THAT(Groups(draw::LayOut(FatTree3(8))),
              ElementsAre(Pair("plane of 4", 4), Pair("pod of 8", 8)));
  EXPECT_FALSE(draw::LayOut(FatTree3(8)).ring);
  EXPECT_TRUE(draw::LayOut(Torus(3, 2)).ring);
}

TEST(LayoutTest, SeleneHasThreeTiersDespiteItsEmptyBranch) {
  SKIP_WITHOUT_SITE_FILES();
  const Fabric fabric =
      *ParseDump("selene", *ReadFile(SiteFile("selene-compute-hdr.ibnet"), kMaxDumpBytes));
  const draw::Layout layout = draw::LayOut(fabric);
  ExpectSound(fabric, layout);
  EXPECT_EQ(std::ranges::max(layout.tiers), 2);
  EXPECT_THAT(Groups(layout),
              ElementsAre(Pair("plane of 14", 10), Pair("pod of 14", 8), Pair("pod of 17", 22),
                          Pair("pod of 18", 2), Pair("pod of 2", 2)));
}

TEST(DrawTest, TheDataHasEachLinksLoadAndStateAndTheFindings) {
  const ScratchDir folder;
  const Map map = TroubledMap();
  const Finished drawn = Draw(folder, map, {"--json"});
  ASSERT_EQ(drawn.status, 0) << drawn.errors;
  EXPECT_EQ(Draw(folder, map, {"--json"}).output, drawn.output);
  const JsonValue data = ParseJson(drawn.output);
  const auto end_of = [&](const JsonValue& link, int side) {
    const auto number = [&](const char* field) {
      return At(link, fmt::format("{}.{}", field, side)).number_value();
    };
    const JsonValue& point = At(data, fmt::format("points.{}", number("ends")));
    const JsonValue& guid = At(point, At(point, "tier").has_number_value() ? "guid" : "node_guid");
    return PortId{Guid{std::stoull(guid.string_value(), nullptr, 16)}, PortNum(number("ports"))};
  };

  draw::Loads loads = Recount(map.fabric, map.routing.routes);
  std::map<std::string, std::string> states;
  EXPECT_EQ(At(data, "links").list_value().values_size(), 48);
  for (const JsonValue& link : At(data, "links").list_value().values()) {
    EXPECT_EQ(At(link, "load.0").number_value(), loads[end_of(link, 0)]);
    EXPECT_EQ(At(link, "load.1").number_value(), loads[end_of(link, 1)]);
    const std::string& state = At(link, "state").string_value();
    if (!state.empty()) states[DisplayName(map.fabric, end_of(link, 0))] = state;
  }
  EXPECT_THAT(states, ElementsAre(Pair("leaf001 port 3", "down"), Pair("leaf003 port 3", "drained"),
                                  Pair("leaf005 port 3", "held"), Pair("leaf008 port 2", "down")));

  std::vector<std::string> slow;
  for (const JsonValue& finding : At(data, "findings").list_value().values()) {
    if (At(finding, "kind").string_value() != "slow-link") continue;
    const JsonValue& link =
        At(data, fmt::format("links.{}", At(finding, "links.0").number_value()));
    slow.push_back(DisplayName(map.fabric, end_of(link, 0)));
  }
  EXPECT_THAT(slow, ElementsAre("leaf007 port 4"));
  EXPECT_EQ(At(data, "tables").string_value(), "mapperd");
}

TEST(DrawTest, SwitchesHaveTheSameLabelsAsInMapctlsTables) {
  const ScratchDir folder;
  FabricBuilder builder;
  const Guid edge = builder.AddSwitch("MF0;edge:MQM8700/U1", 4);
  builder.Connect(edge, builder.AddSwitch("MF0;director:MCS8500/L01/U1", 4));
  builder.Connect(edge, builder.AddSwitch("MF0;director:MCS8500/L02/U1", 4));
  builder.Connect(edge, builder.AddHost("a"));
  Map map{.fabric = builder.Build()};
  map.routing = RouteFabric(map.fabric);
  const JsonValue data = ParseJson(Draw(folder, map, {"--json"}).output);
  const auto labels = LabelsOf(map.fabric);
  EXPECT_EQ(labels.at(edge), "edge");
  for (Row row = 0; row < 3; ++row) {
    EXPECT_EQ(At(data, fmt::format("points.{}.label", row)).string_value(),
              labels.at(map.fabric.switches()[row]));
  }
}

TEST(DrawTest, ADumpWithoutTablesHasTheRoutesThatMapperdWouldCompute) {
  const ScratchDir folder;
  Map map{.fabric = CutCables(FatTree3(4), 3, 1)};
  map.routing.routes = RoutesFromTables(map.fabric, {});
  const JsonValue bare = ParseJson(Draw(folder, map, {"--json"}).output);
  map.routing = RouteFabric(map.fabric);
  const JsonValue routed = ParseJson(Draw(folder, map, {"--json"}).output);
  EXPECT_EQ(At(bare, "tables").string_value(), "computed");
  EXPECT_EQ(At(routed, "tables").string_value(), "switches");
  EXPECT_EQ(At(bare, "entries").string_value(), At(routed, "entries").string_value());
}

TEST(DrawTest, ThePageNamesAFileButNotItsFolder) {
  SKIP_WITHOUT_SITE_FILES();
  const ScratchDir folder;
  Map map{.fabric = *ParseDump("site", *ReadFile(SiteFile("plafrim2-net0.ports"), kMaxDumpBytes))};
  map.routing.routes = RoutesFromTables(map.fabric, {});
  const std::string page = Draw(folder, map, {"--tables", SiteFile("plafrim2-net0.lfts")}).output;
  EXPECT_TRUE(absl::StrContains(page, "\"lid-60.txt, the table of"));
  EXPECT_FALSE(absl::StrContains(page, "plafrim2-net0.lfts"));
}

TEST(DrawTest, AWrongCallLosesNothing) {
  const ScratchDir folder;
  const Map map = TroubledMap();
  ASSERT_TRUE(ReplaceFile(folder / "old.html", "old").ok());
  const Finished misspelt = Draw(folder, map, {"-o", "old.html", "--route", "node0001", "nod0002"});
  EXPECT_NE(misspelt.status, 0);
  EXPECT_THAT(misspelt.errors, HasSubstr("node0002"));
  EXPECT_EQ(*ReadFile(folder / "old.html", 100), "old");
  EXPECT_THAT(Draw(folder, map, {"-o", "saved.map"}).errors, HasSubstr("is an input"));
}

TEST(DrawTest, APipeGetsThePageAndATerminalIsToldWhatToType) {
  const ScratchDir folder;
  EXPECT_THAT(Draw(folder, TroubledMap(), {}).output, testing::StartsWith("<!DOCTYPE html>"));
  const Finished typed =
      test::Run({.argv = {"script", "-qec", "\"$MAPCTL\" draw --file saved.map", "/dev/null"},
                 .environment = {{"MAPCTL", Built("bin/mapctl")}, {"SHELL", "/bin/sh"}},
                 .directory = folder.path()})
          .value();
  EXPECT_EQ(typed.status, 2);
  EXPECT_THAT(typed.output, HasSubstr("-o fabric.html"));
  EXPECT_LT(typed.output.size(), 200U);
}

}  // namespace
}  // namespace mapperd::test
