// mapctl with no daemon.
#include "common/codec/codec.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/formats/dump.h"
#include "core/formats/tables.h"
#include "core/routing/router.h"
#include "tests/unit/mapctl/mapctl_test.h"

namespace mapperd::test {
namespace {

using ::testing::HasSubstr;

class MapctlFilesTest : public MapctlTest {
 protected:
  MapctlFilesTest() { WriteFile("tree", FormatDump(tree_)); }
  std::filesystem::path Folder() const override { return scratch_.path(); }

  ScratchDir scratch_;
  const Fabric tree_ = FatTree2(4);
};

TEST_F(MapctlFilesTest, StatusHasEveryNumberAndBooleanThoughZeroOrFalse) {
  WriteFile("big", Mapctl("generate ft2-18").output);
  EXPECT_THAT(Json("status --file big"), Has({{"switches", "9"},
                                              {"adapters", "18"},
                                              {"links", "36"},
                                              {"hosts", "18"},
                                              {"epoch", "0"},
                                              {"installed", "false"},
                                              {"frozen", "false"},
                                              {"problems", "0"},
                                              {"counters.probes_sent", "0"},
                                              {"mode", R"("observe")"}}));
}

TEST_F(MapctlFilesTest, ListsHostsAndLinks) {
  EXPECT_THAT(Json("hosts NODE0003 node0001 --file tree"),
              Has({{"hosts", "2"},
                   {"hosts.1.name", R"("node0003")"},
                   {"hosts.1.ports.0.peer.name", R"("leaf002")"},
                   {"hosts.1.ports.0.gbps", "200"}}));
  EXPECT_THAT(Json("links --file tree"),
              Has({{"links", "16"}, {"links.2.b.name", R"("spine001")"}}));
  ExpectError("hosts ndoe0001 --file tree", 1, "did you mean \"node0001\"?");
  ExpectError("hosts leaf001 --file tree", 1, "is not a host");
}

TEST_F(MapctlFilesTest, NamesStayTextAndColumnsStayAligned) {
  FabricBuilder builder;
  const Guid hub = builder.AddSwitch("交换机", 4);
  builder.Connect(hub, builder.AddSwitch("\x1b[2J\"\xff\n", 4));
  builder.Connect(hub, builder.AddHost("a"));
  WriteFile("odd", EncodeMap([fabric = builder.Build()] {
              return Map{.fabric = fabric, .routing = RouteFabric(fabric)};
            }()));
  EXPECT_EQ(Mapctl("links --file odd").output,
            R"(NODE              PORT  PEER     PORT  STATE   RATE              NOTES
\x1b[2J"\xff\x0a     1  交换机      1  Active  4x HDR, 200 Gb/s
交换机               2  a HCA-1     1  Active  4x HDR, 200 Gb/s
)");
  EXPECT_THAT(Json("links --file odd"), Has({{"links.0.a.name", R"("\\x1b[2J\"\\xff\\x0a")"}}));
}

TEST_F(MapctlFilesTest, ANameMapRenames) {
  WriteFile("names", ToString(tree_.switches()[0]) + " \"rack1\"\r\n");
  EXPECT_THAT(Mapctl("links --file tree --node-name-map names").output, HasSubstr("rack1"));
}

TEST_F(MapctlFilesTest, ADashIsStandardInputForEveryFile) {
  const auto piped = [&](const std::string& input, const std::string& words) {
    Command command = MapctlCommand(Folder(), words);
    command.argv.insert(command.argv.begin(), {"sh", "-c", "cat " + input + R"( | "$@")", "sh"});
    const Finished run = test::Run(command).value();
    EXPECT_EQ(run.status, 0) << words;
    EXPECT_EQ(run.errors, "") << words;
    return run.output;
  };
  WriteFile("names", ToString(tree_.switches()[0]) + " \"rack1\"\n");
  WriteFile("hosts", "node0003\n");
  Mapctl("plan --file tree --lfts lfts");
  EXPECT_THAT(piped("tree", "links --file -"), HasSubstr("leaf001"));
  EXPECT_THAT(piped("lfts", "verify --file tree --tables -"), HasSubstr("56 of 56"));
  EXPECT_THAT(piped("names", "links --file tree --node-name-map -"), HasSubstr("rack1"));
  EXPECT_THAT(piped("names", "diff tree tree --node-name-map -"),
              HasSubstr("fabrics are the same"));
  EXPECT_THAT(piped("hosts", "hostfile - --file tree"), HasSubstr("node0003"));
  EXPECT_EQ(piped("hosts", "pick 1 --near @- --file tree --tables lfts"), "node0004\n");
}

TEST_F(MapctlFilesTest, LinksOfOnePortOfAHostIsThatCableAlone) {
  FabricBuilder builder;
  const Guid hub = builder.AddSwitch("hub", 4);
  const Guid host = builder.AddHost("a", 2);
  builder.Connect(hub, host);
  builder.Connect(hub, host);
  WriteFile("dual", FormatDump(builder.Build()));
  EXPECT_THAT(Json("links a --file dual"), Has({{"links", "2"}}));
  EXPECT_THAT(Json("links a:2 --file dual"), Has({{"links", "1"}, {"links.0.a.port", "2"}}));
  EXPECT_THAT(Json("links hub:1 --file dual"), Has({{"links", "1"}, {"links.0.b.port", "1"}}));
  ExpectError("links hub:9 --file dual", 1, "has no port 9");
}

TEST_F(MapctlFilesTest, JsonIsOneLineWithSortedKeysAndWholeNumbersHaveNoFraction) {
  EXPECT_EQ(Mapctl("generate ft2-18 --json").output,
            R"({"adapters":18,"links":36,"name":"ft2-18","switches":9})"
            "\n");
  EXPECT_THAT(Mapctl("links --file tree --json").output, HasSubstr(R"("gbps":200,)"));
}

TEST_F(MapctlFilesTest, RouteShowsEachHopAndSaysWhoseRoutesTheyAre) {
  EXPECT_THAT(Mapctl("route node0001 node0008 --file tree").errors, HasSubstr("has no tables"));
  EXPECT_THAT(Json("route node0001 node0008 --file tree"), Has({{"tables", R"("computed")"},
                                                                {"hops", "5"},
                                                                {"hops.0.in", "null"},
                                                                {"hops.1.name", R"("leaf001")"},
                                                                {"hops.1.in", "1"},
                                                                {"hops.3.out", "2"},
                                                                {"hops.4.lid", "14"}}));
  EXPECT_THAT(Mapctl("route node0001 node0001 --file tree").output, HasSubstr("over 0 links"));
  EXPECT_THAT(Mapctl("route leaf001 leaf002 --file tree").output, HasSubstr("over 2 links"));
}

TEST_F(MapctlFilesTest, ALidAboveAPortsFirstHasItsOwnRoute) {
  FabricBuilder builder;
  const Guid hub = builder.AddSwitch("hub", 4);
  builder.Connect(hub, builder.AddHost("a"));
  const Guid b = builder.AddHost("b");
  builder.Connect(hub, b);
  builder.node(b).ports[1].lid = Lid{8};
  builder.node(b).ports[1].lmc = 1;
  Map map{.fabric = builder.Build()};
  map.routing.routes = RouteFabric(map.fabric).routes;
  map.routing.routes.columns.back() = MakeColumn({kNoRoute});
  WriteFile("lmc", EncodeMap(map));
  EXPECT_THAT(Json("route a 8 --file lmc"), Has({{"delivered", "true"}}));
  EXPECT_THAT(Json("route a lid:9 --file lmc", 1), Has({{"ending", R"("no entry")"}}));
}

TEST_F(MapctlFilesTest, APlansTablesReadBackAsThePlan) {
  EXPECT_THAT(Json("plan --file tree --lfts lfts --save plan"),
              Has({{"ok", "true"}, {"balance.shift", "1"}, {"present", "null"}}));
  EXPECT_THAT(Json("plan --file tree --tables lfts"),
              Has({{"routes.moved", "0"}, {"present.ok", "true"}}));
  EXPECT_THAT(Json("verify --file plan"),
              Has({{"tables", R"("mapperd")"}, {"host_pairs.connected", "56"}}));
  Mapctl("save read --file tree --tables lfts");
  EXPECT_EQ(Mapctl("diff plan read").output,
            "The fabrics are the same.\n0 routes broken, 0 moved.\n");
}

TEST_F(MapctlFilesTest, MissingRoutesBetweenSwitchesFailOnlyOurOwnTables) {
  Map map{.fabric = tree_, .routing = {RouteFabric(tree_).routes}};
  const Guid spine = tree_.switches().back();
  const std::uint32_t column = *map.routing.routes.IndexOf({tree_.Find(spine)->ports[0].guid});
  map.routing.routes =
      Apply(map.routing.routes, std::array{Write{column, *tree_.RowOf(spine) - 1}});
  WriteFile("theirs", EncodeMap(map));
  EXPECT_THAT(Json("verify --file theirs"), Has({{"findings", "0"}, {"remarks", "2"}}));
  map.mode = Mode::kRoute;
  WriteFile("ours", EncodeMap(map));
  EXPECT_THAT(Json("verify --file ours", 1), Has({{"ok", "false"}, {"remarks", "0"}}));
}

TEST_F(MapctlFilesTest, ACreditLoopIsPrintedAsACycle) {
  FabricBuilder builder;
  const std::array ring = {builder.AddSwitch("s1", 3), builder.AddSwitch("s2", 3),
                           builder.AddSwitch("s3", 3)};
  for (int i = 0; i < 3; ++i) {
    builder.Connect({ring[i], PortNum{1}}, {ring[(i + 1) % 3], PortNum{2}});
  }
  for (int i = 0; i < 3; ++i) builder.Connect(ring[i], builder.AddHost("h" + std::to_string(i)));
  const Fabric fabric = builder.Build();
  Routes clockwise = Align({}, fabric);
  for (const EndPort& end : fabric.end_ports()) {
    Entries entries(3, PortNum{1});
    entries[*end.row] = end.switch_port;
    clockwise.columns[*clockwise.IndexOf({end.guid})] = MakeColumn(entries);
  }
  WriteFile("ring", FormatDump(fabric));
  WriteFile("lfts", FormatTables(fabric, clockwise, TableForm::kIbroute));
  EXPECT_THAT(Mapctl("verify --file ring --tables lfts", 1).output,
              HasSubstr("s1 port 1 -> s2 port 1 -> s3 port 1 -> s1 port 1"));
  EXPECT_THAT(Json("plan --file ring --tables lfts"),
              Has({{"credit_loop", "0"}, {"present.host_credit_loop", "3"}}));
}

TEST_F(MapctlFilesTest, ATableThatWasReadAgainReplacesOneThatWasCutShort) {
  const std::string tables = FormatTables(tree_, RouteFabric(tree_).routes, TableForm::kIbroute);
  WriteFile("all", tables);
  WriteFile("cut", tables.substr(0, tables.find("0x0005 ")));
  EXPECT_THAT(Mapctl("verify --file tree --tables cut", 1).errors, HasSubstr("cut: the table"));
  for (const std::string files : {"cut all", "all cut"}) {
    const auto run = Mapctl("verify --file tree --tables " + files);
    EXPECT_THAT(run.output, HasSubstr("56 of 56 pairs of hosts delivered; no"));
    EXPECT_EQ(run.errors, "");
  }
}

TEST_F(MapctlFilesTest, TheFileOfAFailedIbrouteIsNamedAndLeftOut) {
  const std::string tables = FormatTables(tree_, RouteFabric(tree_).routes, TableForm::kIbroute);
  WriteFile("most", tables.substr(tables.find("Unicast", 1)));
  WriteFile("failed", "ibwarn: [4711] mad_rpc: _do_madrpc failed\n");
  const auto run = Mapctl("doctor --file tree --tables most failed", 1);
  EXPECT_THAT(run.errors, HasSubstr("left out 1 file with no unicast table, such as failed"));
  EXPECT_THAT(run.output, HasSubstr("--tables has no table of leaf001"));
  ExpectError("doctor --file tree --tables failed", 1, "failed: no unicast table found");
}

TEST_F(MapctlFilesTest, ADashIsTheStandardStreamAndAnOptionIsNoValue) {
  EXPECT_EQ(Mapctl("export graphviz --file tree -o -").output,
            Mapctl("export graphviz --file tree").output);
  ExpectError("export graphviz --file tree -o --json", 2, "it needs a value before --json");
  EXPECT_FALSE(exists(Folder() / "-") || exists(Folder() / "--json"));
}

TEST_F(MapctlFilesTest, LinksTakesOnePortOfASwitch) {
  EXPECT_THAT(Json("links leaf002:3 --file tree"),
              Has({{"links", "1"}, {"links.0.a.port", "3"}, {"links.0.b.name", R"("spine001")"}}));
  WriteFile("cut",
            FormatDump(WithoutLinks(tree_, std::array{PortId{tree_.switches()[0], PortNum{3}}})));
  EXPECT_THAT(Mapctl("links leaf001:3 --file cut").errors, HasSubstr("port 3 has no cable"));
}

TEST_F(MapctlFilesTest, AMalformedHostListIsAWrongCallInEveryCommand) {
  Mapctl("plan --file tree --save routed");
  for (const std::string command :
       {"export slurm-tree --hosts", "hostfile --hosts", "pick 1 --from", "pick 1 --near"}) {
    ExpectError(command + " a[1- --file routed", 2, "lacks a ']'");
  }
}

TEST_F(MapctlFilesTest, TablesThatDisagreeOrFitNoSwitchAreRefused) {
  Routes routes = RouteFabric(tree_).routes;
  WriteFile("one", FormatTables(tree_, routes));
  routes.columns.back() = routes.columns.front();
  WriteFile("two", FormatTables(tree_, routes));
  Mapctl("verify --file tree --tables one one");
  ExpectError("verify --file tree --tables one two", 1, "one and two hold different tables");
  std::filesystem::create_directory(Folder() / "empty");
  ExpectError("verify --file tree --tables empty", 1, "no table of any switch");
}

TEST_F(MapctlFilesTest, DiffOfDumpsNamesTheCable) {
  WriteFile("cut",
            FormatDump(WithoutLinks(tree_, std::array{PortId{tree_.switches()[0], PortNum{3}}})));
  EXPECT_THAT(Mapctl("diff tree cut", 1).output,
              testing::StartsWith("missing cable: leaf001 port 3 - spine001 port 1\n"
                                  "Cables: 1 missing, 0 extra, 0 moved.\n"));
  EXPECT_THAT(Json("diff cut tree", 1),
              Has({{"changes", "0"}, {"extra.0.to.name", R"("spine001")"}, {"routes", "null"}}));
}

TEST_F(MapctlFilesTest, AFileHasOneEpoch) {
  EXPECT_THAT(Json("history --file tree"), Has({{"epochs", "1"}}));
  EXPECT_THAT(Json("watch --file tree"), Has({{"cause", R"("read from tree")"}}));
}

TEST_F(MapctlFilesTest, AnInputIsNeverOverwritten) {
  Mapctl("save map --file tree");
  Mapctl("save map --file tree");
  ExpectError("save ./map --file map", 2, "is an input");
  ExpectError("save tree --file map", 2, "is not a saved map");
  Mapctl("plan --file tree --lfts tree", 2);
  EXPECT_EQ(FileText("tree"), FormatDump(tree_));
}

TEST_F(MapctlFilesTest, ErrorsSayWhatToDo) {
  ExpectError("status", 1, "no mapperd is running here");
  ExpectError("watch", 1, "MAPPERD_RUN_DIR");
  ExpectError("status --wait --timeout 1ms", 1, "no mapperd is running here");
  ExpectError("links --file gone", 1, "cannot read gone: No such file");
  WriteFile("cut", EncodeMap({}).substr(0, 12));
  ExpectError("links --file cut", 1, "cut: ");
}

TEST_F(MapctlFilesTest, AWrongCallIsStatusTwo) {
  EXPECT_EQ(Mapctl("", 2).output, Mapctl("help").output);
  ExpectError("--json status", 2, "name a command before --json");
  ExpectError("status now", 2, "status takes no 'now'");
  ExpectError("route node0001 --file tree", 2, "mapctl route --help");
  ExpectError("route a b c --file tree", 2, "usage: mapctl route [OPTIONS] FROM TO");
  ExpectError("status --wait --file tree", 2, "--file");
  ExpectError("status --timeout soon", 2, "such as 500ms");
  Command no_rail = MapctlCommand(Folder(), "export slurm-tree --file tree --rail");
  no_rail.argv.emplace_back();
  EXPECT_THAT(test::Run(no_rail).value().errors, HasSubstr("--rail: it is empty"));
  ExpectError("freeze --force", 2, "--force");
  ExpectError("drain leaf001", 2, "is not host, switch or link");
  ExpectError("rollback 0", 2, "is not an epoch");
  ExpectError("generate ft9-1", 2, "ft2");
  EXPECT_THAT(Mapctl("drain --help").output, HasSubstr("mapctl drain link leaf001:19"));
  EXPECT_EQ(Mapctl("drain --help").output, Mapctl("help drain").output);
}

TEST_F(MapctlFilesTest, ASlipGetsASuggestion) {
  ExpectError("stauts", 2, "did you mean status?");
  ExpectError("verify tree", 2, "did you mean --file tree?");
  ExpectError("help rebal", 2, "did you mean rebalance?");
  ExpectError("route a b --fiel tree", 2, "no option --fiel; did you mean --file?");
  ExpectError("links -file tree", 2, "did you mean --file?");
  ExpectError("status --time=1s", 2, "did you mean --timeout?");
  ExpectError("hostfile --format hyrda", 2, "did you mean hydra?");
  ExpectError("drain swich leaf001", 2, "did you mean switch?");
  ExpectError("hosts node3 --file tree", 1, "did you mean \"node0003\"?");
  ExpectError("links spien002 --file tree", 1, "did you mean \"spine002\"?");
  ExpectError("reach node0001 ndoe0002 --file tree", 1, "did you mean node0002?");
  for (const std::string words : {"hostfile --hosts node04", "pick 1 --near node04"}) {
    EXPECT_THAT(Mapctl(words + " --file tree", 1).errors, HasSubstr("did you mean node0004?"));
  }
}

TEST_F(MapctlFilesTest, LinksTellsApartNodesWithoutNamesOfTheirOwn) {
  FabricBuilder builder;
  const std::array twins = {builder.AddSwitch("IS5030", 4), builder.AddSwitch("IS5030", 4)};
  builder.Connect(twins[0], twins[1]);
  const Guid unnamed = builder.AddHost("localhost");
  builder.Connect(twins[0], unnamed);
  builder.Connect(twins[1], builder.AddHost("a"));
  WriteFile("twins", FormatDump(builder.Build()));
  EXPECT_THAT(Mapctl("links --file twins").output,
              HasSubstr("localhost HCA-1 (" + ToString(unnamed)));
  EXPECT_THAT(Mapctl("hosts a --file twins").output, HasSubstr("IS5030 (" + ToString(twins[1])));
  EXPECT_THAT(Json("links a --file twins"),
              Has({{"links", "1"}, {"links.0.a.name", R"("a HCA-1")"}}));
}

TEST_F(MapctlFilesTest, RoutesThroughAnAdaptiveSwitchAreApproximate) {
  std::vector<Node> nodes(tree_.nodes().begin(), tree_.nodes().end());
  for (Node& node : nodes) node.adaptive = node.description == "leaf001";
  const Fabric fabric(nodes);
  WriteFile("map", EncodeMap({.fabric = fabric, .routing = RouteFabric(fabric)}));
  EXPECT_THAT(Mapctl("route node0001 node0008 --file map").output,
              HasSubstr("Approximate: leaf001"));
  EXPECT_THAT(Json("route node0001 node0008 --file map"), Has({{"approximate", "true"}}));
  EXPECT_THAT(Json("route node0007 node0008 --file map"), Has({{"approximate", "false"}}));
  EXPECT_THAT(Mapctl("verify --file map").output, HasSubstr("Approximate  1 switch may"));
  EXPECT_THAT(Json("verify --file map"), Has({{"approximate", "true"}}));
  EXPECT_THAT(Json("verify --file tree"), Has({{"approximate", "false"}}));
}

TEST_F(MapctlFilesTest, AClosedPipeIsQuietAndAFullDiskIsNot) {
  const auto shell = [&](const std::string& script) {
    Command command = MapctlCommand(Folder(), "");
    command.argv = {"sh", "-c", script, command.argv[0]};
    return test::Run(command).value();
  };
  EXPECT_EQ(shell("\"$0\" generate ft3-1024 | head -1").errors, "");
  EXPECT_EQ(shell("trap '' PIPE; \"$0\" generate ft3-1024 | head -1").errors, "");
  const Finished full = shell("\"$0\" status --file tree >/dev/full");
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.errors, HasSubstr("No space left"));
}

TEST_F(MapctlFilesTest, JudgesRealSitesTables) {
  SKIP_WITHOUT_SITE_FILES();
  std::filesystem::create_directory_symlink(SiteFile(""), Folder() / "sites");
  EXPECT_THAT(Json("verify --file sites/avakas.ports --tables sites/avakas.lfts"),
              Has({{"host_pairs.unreachable", "0"}, {"host_pairs.unknown", "0"}}));
  const Finished cut =
      Mapctl("verify --json --file sites/plafrim2-net0.ports --tables sites/plafrim2-net0.lfts", 1);
  EXPECT_THAT(JsonFields(cut.output), Has({{"host_pairs.unknown", "2115"}, {"balance", "null"}}));
  EXPECT_THAT(cut.errors, HasSubstr("lid-60.txt"));
}

}  // namespace
}  // namespace mapperd::test
