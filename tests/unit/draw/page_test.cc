// The page itself, from a file, in Chromium.
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/fabric/find.h"
#include "core/fabric/generate.h"
#include "core/fabric/labels.h"
#include "core/verify/trace.h"
#include "fmt/core.h"
#include "gmock/gmock.h"
#include "tests/unit/draw/browser.h"

namespace mapperd::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Makes the routes from node0001 end in each way that the map's dead links do not.
Map WithSpoiltTables(Map map) {
  Routes& routes = map.routing.routes;
  const auto plant = [&](const char* host, const char* at, PortNum port) {
    Column& column = routes.columns[*routes.IndexOf({(*FindEndPort(map.fabric, host))->guid})];
    Entries entries = *column;
    entries[0] = PortNum{4};  // leaf001's good uplink, to spine002.
    entries[*map.fabric.RowOf((*FindNode(map.fabric, at))->guid)] = port;
    column = MakeColumn(entries);
  };
  plant("node0009", "leaf001", kNoRoute);
  plant("node0010", "leaf001", PortNum{0});
  plant("node0011", "spine002", PortNum{1});
  plant("node0012", "spine002", kNoRoute);
  routes.unread = {(*FindNode(map.fabric, "spine002"))->guid};
  return map;
}

class PageTest : public testing::Test {
 protected:
  void Show(const Map& map, std::vector<std::string> options = {}) {
    options.insert(options.end(), {"-o", "page.html"});
    const Finished drawn = Draw(folder_, map, options);
    ASSERT_EQ(drawn.status, 0) << drawn.errors;
    browser_.Open(folder_ / "page.html");
  }

  // The names of the route's stops, with commas between.
  std::string Stops() {
    return browser_.Evaluate(
        "[...document.querySelectorAll('#route .row p:first-child')].map((p) => p.textContent)");
  }

  // A list of "x,y" in the window, for the drawing's pixels of one colour.
  static std::string Pixels(const std::string& rgb) {
    return fmt::format(R"js(((canvas) => {{
      const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
      copy.drawImage(canvas, 0, 0);
      const {{data}} = copy.getImageData(0, 0, canvas.width, canvas.height);
      const box = canvas.getBoundingClientRect();
      const found = [];
      for (let i = 0; i < data.length / 4; ++i) {{
        if (data[4 * i + 3] < 255 || [{}].some((part, j) => data[4 * i + j] !== part)) continue;
        found.push([box.x + i % canvas.width, box.y + Math.floor(i / canvas.width)]);
      }}
      return found;
    }})(document.querySelector('#drawing')))js",
                       rgb);
  }
  int CountPixels(const std::string& rgb) {
    return std::stoi(browser_.Evaluate(Pixels(rgb) + ".length"));
  }

  ScratchDir folder_;
  Browser browser_;
};

TEST_F(PageTest, AnAdminSearchesFollowsRoutesAndLooksAtAFinding) {
  const Map map = WithSpoiltTables(TroubledMap());
  Show(map, {"--route", "node0003", "node0004"});
  EXPECT_EQ(browser_.Text("#title"), "alpha");
  EXPECT_EQ(browser_.Text("#census"), "20 switches · 15 hosts · 46 links");
  EXPECT_THAT(browser_.Text("#legend"), AllOf(HasSubstr("down"), HasSubstr("drained"),
                                              HasSubstr("held"), HasSubstr("absent")));
  EXPECT_THAT(browser_.Text("#note"),
              AllOf(HasSubstr("not measured traffic"), Not(HasSubstr("approximate"))));
  EXPECT_EQ(Stops(), "node0003,leaf002,node0004");

  // The page follows the tables by itself, and must agree with mapctl, where routes break too.
  std::set<Ending> endings;
  const EndPort& from = **FindEndPort(map.fabric, "node0001");
  for (const EndPort& to : map.fabric.end_ports()) {
    if (&to == &from) continue;
    const Route route = Trace(map.fabric, map.routing.routes, from, {to.guid});
    const bool delivered = route.ending == Ending::kDelivered;
    std::vector<std::string> names = {"node0001"};
    for (const Hop& hop : route.hops) names.push_back(DisplayName(map.fabric, hop.node));
    if (delivered && to.role == EndPort::Role::kHost) {
      names.push_back(ClaimOf(*map.fabric.Find(to.id.node)).host);
    }
    browser_.Evaluate(fmt::format(
        "new Promise((done) => [onhashchange = done, location.hash = 'from=node0001&to={}'])",
        ToString(to.guid)));
    EXPECT_EQ(Stops(), absl::StrJoin(names, ","));
    EXPECT_THAT(absl::AsciiStrToLower(browser_.Text("#route > p")),
                HasSubstr(delivered ? "delivered over" : ToString(route.ending)));
    endings.insert(route.ending);
  }
  EXPECT_EQ(endings.size(), 6U);
  browser_.Type("#to", "node0002");
  browser_.Click("#swap");
  EXPECT_EQ(Stops(), "node0002,leaf001,node0001");

  browser_.Type("#search", "NODE001");
  EXPECT_THAT(browser_.Text("#matches"), HasSubstr("7 matches"));
  browser_.Click("#matches .row");
  EXPECT_THAT(browser_.Text("#details"), AllOf(HasSubstr("node0010"), HasSubstr("leaf005 port 2")));

  // The fragment brings all of that back.
  browser_.Open(folder_ / "page.html", browser_.Evaluate("location.hash"));
  EXPECT_EQ(browser_.Text("#details h3"), "node0010");
  EXPECT_EQ(Stops(), "node0002,leaf001,node0001");

  // Only the matches are in the darkest ink, and a click on the first selects it.
  browser_.Open(folder_ / "page.html", "#from=&search=core00");
  const std::string core = browser_.Evaluate(Pixels("23, 33, 47") + "[0]");
  browser_.ClickAt(core);
  EXPECT_EQ(browser_.Text("#details h3"), "core001");

  const std::string slow = browser_.Evaluate(
      "[...document.querySelectorAll('#findings .row')]"
      ".find((row) => row.textContent.includes('slow-link')).id");
  const int amber = CountPixels("238, 155, 0");
  browser_.Click("#" + slow);
  EXPECT_THAT(browser_.Text("#findings [aria-pressed=true]"), HasSubstr("leaf007 port 4"));
  EXPECT_THAT(browser_.Text("#findings .next-step"), Not(IsEmpty()));
  EXPECT_GT(CountPixels("238, 155, 0"), amber + 500) << "its cable and both ends stand out";

  const int whole = CountPixels("238, 155, 0");
  browser_.Click("#zoom-in");
  EXPECT_NE(CountPixels("238, 155, 0"), whole);
  browser_.Click("#zoom-fit");
  EXPECT_EQ(CountPixels("238, 155, 0"), whole);
  EXPECT_THAT(browser_.mishaps(), IsEmpty());
}

TEST_F(PageTest, ADirectorsModulesAreCalledAsInMapctlsTables) {
  FabricBuilder builder;
  const Guid first = builder.AddSwitch("MF0;director:MCS8500/L01/U1", 4);
  const Guid second = builder.AddSwitch("MF0;director:MCS8500/L02/U1", 4);
  builder.Connect(first, second);
  builder.Connect(first, builder.AddHost("a"));
  builder.Connect(second, builder.AddHost("b"));
  Map map{.fabric = builder.Build()};
  map.routing.routes = RoutesFromTables(map.fabric, {});
  Show(map, {"--route", "a", "b"});
  const auto labels = LabelsOf(map.fabric);
  EXPECT_EQ(Stops(), fmt::format("a,{},{},b", labels.at(first), labels.at(second)));
  EXPECT_THAT(browser_.mishaps(), IsEmpty());
}

TEST_F(PageTest, HostileNamesAreTextAndRunNothing) {
  const std::vector<std::pair<std::string, std::string>> names = {
      {"</script><script>window.ran=1</script>", "</script><script>window.ran=1</script>"},
      {"<!--<script><img src=x onerror=ran=1>", "<!--<script><img src=x onerror=ran=1>"},
      {"\"'`${ran=1}\\\"&amp;#&to=%", "\"'`${ran=1}\\\"&amp;#&to=%"},
      {"a\u2028b\u2029c", "a\u2028b\u2029c"},
      {"\xff\xc3(\x1b[31m", R"(\xff\xc3(\x1b[31m)"},
      {"@SCRIPT@ @DATA@", "@SCRIPT@ @DATA@"},
      {"__proto__", "__proto__"}};
  FabricBuilder builder;
  std::vector<Guid> ring;
  for (const auto& [name, shown] : names) {
    ring.push_back(builder.AddSwitch(name, 4));
    builder.node(ring.back()).adaptive = true;
    builder.Connect(ring.back(), builder.AddAdapter(name));
  }
  for (std::size_t i = 0; i < ring.size(); ++i) {
    builder.Connect(ring[i], ring[(i + 1) % ring.size()], 4, i == 0 ? Speed::kSdr : Speed::kHdr);
  }
  Map map{.cluster = names[0].first, .fabric = builder.Build()};
  map.routing.routes = RoutesFromTables(map.fabric, {});
  Show(map, {"--route", ToString(ring[0]), ToString(ring[1])});

  EXPECT_EQ(browser_.Text("#title"), names[0].second);
  EXPECT_EQ(Stops(), names[0].second + "," + names[1].second);
  EXPECT_THAT(browser_.Text("#findings"), HasSubstr(names[1].second));
  EXPECT_THAT(browser_.Text("#note"),
              AllOf(HasSubstr("mapperd would compute"), HasSubstr("approximate")));
  for (std::size_t i = 0; i < names.size(); ++i) {
    browser_.Type("#search", ToString(ring[i]));
    EXPECT_EQ(browser_.Evaluate("document.querySelector('#details h3').textContent"),
              names[i].second);
  }
  EXPECT_EQ(browser_.Evaluate("[window.ran, document.scripts.length, document.images.length]"),
            ",2,0");
  EXPECT_THAT(browser_.mishaps(), IsEmpty());

  // The policy is in force, and a breach of it would have been seen.
  browser_.Evaluate("new Image().src = 'beside.png'");
  EXPECT_TRUE(WaitUntil([&] {
    browser_.Evaluate("0");
    return absl::StrJoin(browser_.mishaps(), "").find("Content Security Policy") !=
           std::string::npos;
  }));
}

}  // namespace
}  // namespace mapperd::test
