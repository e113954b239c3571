#include "core/formats/dump.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "absl/strings/str_replace.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "core/formats/lines.h"
#include "fmt/core.h"
#include "tests/unit/fabric/support.h"

namespace mapperd::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr char kDump[] =
    "vendid=0x2c9\n"
    "devid=0xd2f0\n"
    "sysimgguid=0xa0\n"
    "switchguid=0xa0(a0)\n"
    "Switch\t8 \"S-00000000000000a0\"\t\t# \"leaf\" enhanced port 0 lid 1 lmc 0\n"
    "[1]\t\"H-00000000000000b0\"[2](b2) \t\t# \"one HCA-1\" lid 4 4xHDR\n"
    "[3]\t\"R-00000000000000c0\"[1](c1) \t\t# \"gateway\" lid 6 1xFDR10\n"
    "\n"
    "caguid=0xb0\n"
    "Ca\t2 \"H-00000000000000b0\"\t\t# \"one HCA-1\"\n"
    "[2](b2) \t\"S-00000000000000a0\"[1]\t\t# lid 4 lmc 1 \"leaf\" lid 1 4xHDR\n"
    "\n"
    "rtguid=0xc0\n"
    "Rt\t1 \"R-00000000000000c0\"\t\t# \"gateway\"\n"
    "[1](c1) \t\"S-00000000000000a0\"[3]\t\t# lid 6 lmc 0 \"leaf\" lid 1 1xFDR10\n";

constexpr char kPortList[] =
    "SW 1 3 0x00000000000000a0 4x SDR      'a' - 'b'\n"
    "SW 1 2 0x00000000000000a0 4x QDR - CA 5 2 0x00000000000000b2 ( 'a' - 'b' - 'one HCA-1' )\n"
    "SW 1 1 0x00000000000000a0 4x QDR - CA 4 1 0x00000000000000b1 ( 'a' - 'b' - 'one HCA-1' )\n"
    "CA 5 2 0x00000000000000b2 4x QDR - SW 1 2 0x00000000000000a0 ( 'one HCA-1' - 'a' - 'b' )\n"
    "CA 4 1 0x00000000000000b1 4x QDR - SW 1 1 0x00000000000000a0 ( 'one HCA-1' - 'a' - 'b' )\n";

std::string With(const std::string& from, const std::string& to, const std::string& text = kDump) {
  return absl::StrReplaceAll(text, {{from, to}});
}

Fabric Parsed(const std::string& text) { return ParseDump("f", text).value(); }

TEST(DumpTest, ReadsEveryField) {
  const Fabric fabric = Parsed(kDump);
  const Node& leaf = *fabric.Find(Guid{0xa0});
  EXPECT_EQ(leaf.vendor_id, 0x2c9U);
  EXPECT_EQ(leaf.device_id, 0xd2f0);
  EXPECT_EQ(leaf.system_image, Guid{0xa0});
  EXPECT_TRUE(leaf.enhanced_port0);
  EXPECT_EQ(leaf.ports.size(), 9U);
  EXPECT_EQ(leaf.ports[0].lid, Lid{1});
  EXPECT_EQ(leaf.ports[3].speed, Speed::kFdr10);
  EXPECT_EQ(*fabric.Find(At(Guid{0xb0}, 2)), (Port{.guid = Guid{0xb2},
                                                   .lid = Lid{4},
                                                   .lmc = 1,
                                                   .state = PortState::kActive,
                                                   .lanes = 4,
                                                   .speed = Speed::kHdr,
                                                   .peer = At(Guid{0xa0}, 1)}));
  EXPECT_EQ(fabric.Find(Guid{0xc0})->kind, NodeKind::kRouter);
}

TEST(DumpTest, TheWayThatAFileWasSavedChangesNothing) {
  for (const std::string clean : {kDump, kPortList}) {
    Variants variants = {
        {"lost tabs", With("\t", "", clean)},
        {"no-break spaces", With("\t", "\xc2\xa0 ", clean)},
        {"a log", "[root@a ~]# ibnetdiscover\r\n\x1b[?2004l\r" + clean + "[1]+ Done\n[12:01] $ "},
        {"errors", With("\n", "\nibwarn: [417] mad_rpc: _do_madrpc failed\n", clean)},
        {"a warning that names a node",
         "ibwarn: attached at node \"S-00000000000000a0\"\n" + clean},
        {"colours", With("\n", "\x1b[0m\n\x1b[01;32m", clean)},
        {"run twice", clean + clean},
        {"--full", With("HDR\n", "HDR s=4 w=2 v=4\n", clean)},
        {"-g", "Chassis 1 (guid 0xa0)\n# Spine Nodes\n" +
                   With("(a0)", "(a0)\t# ISR9288 Line 1", With("[3]", "[3][ext 12]", clean))},
    };
    std::ranges::move(WaysToSave(clean), std::back_inserter(variants));
    for (const auto& [why, text] : variants) {
      const auto fabric = ParseDump("f", text);
      EXPECT_TRUE(fabric.ok() && *fabric == Parsed(clean)) << why << ": " << fabric.status();
    }
  }
}

TEST(DumpTest, ADescriptionMayHoldAnything) {
  for (const std::string name : {"a \"b\" # c", "x\" lid 9 4xSDR", "caf\xe9", "", " a=b "}) {
    const Fabric fabric = Parsed(With("one HCA-1", name, With("leaf", name)));
    EXPECT_EQ(fabric.Find(Guid{0xa0})->description, name);
    EXPECT_EQ(fabric.Find(Guid{0xb0})->description, name);
    EXPECT_EQ(fabric.FindEndPort(Guid{0xb2})->lid, Lid{4});
  }
}

TEST(DumpTest, RecoversTheNameMapThatWasApplied) {
  const Fabric fabric = Parsed(With("\"one HCA-1\" lid", "\"login\" lid"));
  EXPECT_EQ(fabric.Find(Guid{0xb0})->description, "one HCA-1");
  EXPECT_EQ(fabric.Find(Guid{0xb0})->mapped_name, "login");
}

TEST(DumpTest, WhatIsUnknownKeepsItsLink) {
  for (const char* rate : {"4xXDR", "4x???", "?????"}) {
    const Fabric fabric = Parsed(With("4xHDR", rate));
    EXPECT_EQ(Count(fabric).links, 2);
    EXPECT_EQ(fabric.Find(At(Guid{0xa0}, 1))->speed, Speed::kUnknown);
  }
  EXPECT_EQ(Parsed(With("lid 4", "lid 65535")).FindEndPort(Guid{0xb2})->lid, Lid{});
}

TEST(DumpTest, ALoopbackPlugIsNoCable) {
  const std::string plug = "[2]\t\"S-00000000000000a0\"[2]\t\t# \"leaf\" lid 1 4xHDR\n";
  EXPECT_TRUE(Parsed(With("[3]\t\"R", plug + "[3]\t\"R")) == Parsed(kDump));
}

TEST(DumpTest, APortListJoinsAnAdaptersPorts) {
  const Fabric fabric = Parsed(kPortList);
  EXPECT_EQ(Count(fabric), (FabricCounts{1, 1, 2}));
  EXPECT_EQ(fabric.Find(Guid{0xa0})->description, "a' - 'b");
  EXPECT_EQ(fabric.Find(Guid{0xa0})->ports.size(), 4U);
  EXPECT_EQ(fabric.FindEndPort(Guid{0xb2})->id, At(Guid{0xb1}, 2));
  EXPECT_EQ(fabric.FindEndPort(Guid{0xb2})->lid, Lid{5});
}

TEST(DumpTest, ABrokenFileGetsItsLineAndCause) {
  const std::string dump = kDump;
  const struct {
    std::string text;
    const char* where;
    const char* cause;
  } kCases[] = {
      {"", "f:1: ", "no fabric found"},
      {"hello\nworld\n", "f:2: ", "no fabric found"},
      {dump.substr(0, dump.find("rtguid")), "f:7: ", "0x00000000000000c0, which has no record"},
      {dump.substr(dump.find("[1]")), "f:1: ", "before any node"},
      {With("[3]\t\"R", "[9]\t\"R"), "f:7: ", "has no port 9 (it has 8)"},
      {With("[1](c1) \t\t", "[5](c1) \t\t"), "f:7: ", "that node has ports 1 to 1"},
      {With("a0\"[3]", "a0\"[4]"), "f:7: ", "by line 14 that port leads to port 4"},
      {With("[2](b2) \t\t", "[2](b3) \t\t"), "f:6: ", "its port GUID is"},
      {With("lid 4 lmc", "lid 8 lmc"), "f:6: ", "its LID is 8, not 4"},
      {With("[3]\t\"R", "[3]\t\"H"), "f:7: ", "another kind of node"},
      {With("[3]\t\"R", "[1]\t\"R"), "f:7: ", "port 1 of leaf (0x00000000000000a0) is given twice"},
      {dump + With("leaf", "spine"), "f:20: ", "given twice, and differently at line 5"},
      {With("caguid=0xb0", "caguid=0xb1"), "f:10: ", "the lines above it are those of"},
      {With("Ca\t2", "Ca\t255"), "f:10: ", "a node has 1 to 254"},
      {With("Ca\t2", "a\t2"), "f:10: ", "cannot read this"},
      {With("[3]\t\"R", "\b3]\t\"R"), "f:7: ", "a node or a cable: \\x083]"},
      {With("lmc 1", "lmc 8"), "f:11: ", "cannot read this as a cable"},
      {With("lid 4", "lid 49152"), "f:6: ", "cannot read this as a cable"},
      {With("0xd2f0", "0xd2g0"), "f:2: ", "cannot read this as a node's ids"},
      {Utf16(dump, false) + "x", "f:16: ", "UTF-16"},
      {With("CA 4 1 0x00000000000000b1 4x", "A 4 1 0xb1 4x", kPortList), "f:5: ", "as a port"},
      {With("4x QDR - SW 1 1", "4x QDR - SW 1 3", kPortList), "f:5: ", "that port has no cable"},
  };
  for (const auto& [text, where, cause] : kCases) {
    EXPECT_THAT(ErrorOf(ParseDump("f", text)), AllOf(StartsWith(where), HasSubstr(cause)));
  }
}

// Returns the census of what is kept.
FabricCounts ExpectDuplicate(const std::string& text, Guid guid, PortId behind) {
  for (const std::string& log : {text, text + text}) {
    EXPECT_THAT(ErrorOf(ParseDump("f", log)),
                AllOf(HasSubstr(ToString(guid)), HasSubstr("mapctl doctor")));
    EXPECT_THAT(ParseDumpWithDuplicates("f", log).value().duplicates,
                ElementsAre(Duplicate{guid, behind}));
  }
  const Fabric kept = ParseDumpWithDuplicates("f", text).value().fabric;
  EXPECT_TRUE(Parsed(FormatDump(kept)) == kept);
  return Count(kept);
}

TEST(DumpTest, OnlyDoctorReadsADumpWithADuplicateGuid) {
  const PortId third = At(Guid{0xa0}, 3);
  EXPECT_EQ(ExpectDuplicate(With("(c1)", "(b2)"), Guid{0xb2}, third), (FabricCounts{1, 1, 1}));
  EXPECT_EQ(ExpectDuplicate(With("(c1)", "(a0)"), Guid{0xa0}, third), (FabricCounts{1, 1, 1}));
  EXPECT_EQ(ExpectDuplicate(With("c0", "b0"), Guid{0xb0}, third), (FabricCounts{1, 1, 1}));
  const std::string list = With("5 2 0x00000000000000b2", "5 1 0x00000000000000b1", kPortList);
  EXPECT_EQ(ExpectDuplicate(list, Guid{0xb1}, At(Guid{0xa0}, 1)), (FabricCounts{1, 1, 1}));
}

TEST(DumpTest, AHostThatMovedBetweenTwoRunsIsNoDuplicate) {
  const std::string moved = With("a0\"[1]", "a0\"[2]", With("[1]\t\"H", "[2]\t\"H"));
  EXPECT_THAT(ErrorOf(ParseDumpWithDuplicates("f", kDump + moved)), HasSubstr("given twice"));
}

TEST(DumpTest, ProgressLinesShowTheNodesThatIbnetdiscoverTookForOne) {
  const auto line = [](const char* route, const char* what, Guid guid) {
    return fmt::format("DR path slid 0; dlid 0; {} -> {} {{{:016x}}} portnum 0 lid 0-0 \"\"\n",
                       route, what, Raw(guid));
  };
  // What it prints under ibsim has this shape: the later answer takes the earlier one's cable.
  FabricBuilder builder;
  const Guid leaf = builder.AddSwitch("leaf", 4);
  const Guid spine = builder.AddSwitch("spine", 4);
  const Guid origin = builder.AddHost("origin");
  const Guid host = builder.AddHost("host");
  builder.Connect(At(leaf, 1), At(origin, 1));
  builder.Connect(At(leaf, 3), At(host, 1));
  builder.Connect(At(leaf, 4), At(spine, 2));
  const std::string dump = FormatDump(builder.Build());
  const std::string start = line("0", "new Channel Adapter", origin) +
                            line("0,1", "new Switch", leaf) +
                            line("0,1,3", "new Channel Adapter", host);
  const std::string sound = start + line("0,1,4", "new Switch", spine);
  EXPECT_EQ(Count(Parsed(sound + dump)), (FabricCounts{2, 2, 3}));
  ExpectDuplicate(sound + line("0,1,2", "known Channel Adapter", host) + dump, host, At(leaf, 2));
  // The second leaf is behind the spine that led away from the first, or behind another.
  ExpectDuplicate(sound + line("0,1,4,2", "known Switch", leaf) + dump, leaf, At(spine, 2));
  ExpectDuplicate(
      start + line("0,1,4", "new Switch", Guid{7}) + line("0,1,4,3", "new Switch", spine) + dump,
      leaf, At(spine, 2));
}

TEST(DumpTest, NoFileThatIsCutShortPassesForAFabric) {
  const std::string dump = With("FDR10", "QDR");
  for (std::size_t size = 0; size + 1 < dump.size(); ++size) {
    const auto fabric = ParseDump("f", dump.substr(0, size));
    // A lone switch is a whole fabric.
    EXPECT_TRUE(!fabric.ok() ||
                (size <= dump.find("[1]") + 1 && Count(*fabric) == FabricCounts{1, 0, 0}))
        << "cut at " << size;
  }
}

TEST(DumpTest, WhateverSurvivesRandomDamageIsAWholeFabric) {
  for (int seed = 0; seed < 3000; ++seed) {
    std::mt19937 random(seed);
    std::string text = seed % 2 == 0 ? kDump : kPortList;
    const std::size_t at = random() % text.size();
    const std::size_t from = random() % text.size();
    text.replace(at, random() % 3, text.substr(from, 1 + seed % 3));
    const auto fabric = ParseDump("f", text);
    if (!fabric.ok()) continue;
    EXPECT_GE(Count(*fabric).links, 2) << "seed " << seed;
    EXPECT_TRUE(Parsed(FormatDump(*fabric)) == *fabric) << "seed " << seed;
  }
}

TEST(DumpTest, RefusesWhatIsPastItsLimits) {
  EXPECT_EQ(ErrorOf(ParseDump("f", "\n" + std::string(kMaxLineBytes + 1, 'x'))),
            "f:2: the line is longer than the limit of 4096 bytes");
  const auto adapters = [](std::size_t count, int ports) {
    std::string text;
    for (std::size_t i = 1; i <= count; ++i)
      text += fmt::format("Ca {} \"H-{:x}\" # \"\"\n", ports, i);
    return text;
  };
  EXPECT_EQ(ErrorOf(ParseDump("f", adapters(kMaxDumpNodes + 1, 1))),
            "f:65537: more than the limit of 65536 nodes");
  EXPECT_EQ(ErrorOf(ParseDump("f", adapters(9000, kMaxPorts))),
            "f:8257: more than the limit of 2097152 ports");
  std::string switches;
  for (int i = 1; i <= 2049; ++i) {
    switches += fmt::format("Switch 1 \"S-{:x}\" # \"\" base port 0 lid 0 lmc 7\n", i);
  }
  EXPECT_THAT(ErrorOf(ParseDump("f", switches)),
              StartsWith("f: 2049 switches and 262272 addresses are past the limit"));
  EXPECT_EQ(ReadLines("f", std::string((1 << 20) + 1, '\n'), 1 << 20,
                      [](const Line&) { return absl::OkStatus(); })
                .message(),
            "f is larger than the limit of 1 MiB");
}

TEST(FormatDumpTest, ReadsBackEqual) {
  for (int seed = 0; seed < 50; ++seed) {
    const Fabric fabric = RandomFabric(seed, 1 + seed % 9);
    EXPECT_TRUE(Parsed(FormatDump(fabric)) == fabric) << "seed " << seed;
  }
}

TEST(FormatDumpTest, LeavesOutWhatIsOnlyRemembered) {
  const Fabric whole = FatTree2(4);
  const Fabric seen = WithoutNodes(whole, std::array{whole.switches()[0]});
  EXPECT_TRUE(Parsed(FormatDump(Remember(whole, seen, Time{}, std::chrono::hours(1)))) == seen);
}

TEST(FormatDumpTest, NoDescriptionReachesIbsimsParser) {
  const std::string description = "w=1\" lid 9\ndo Unlink " + std::string(300, '\xff');
  FabricBuilder builder;
  const Guid host = builder.AddAdapter(description);
  builder.Connect(builder.AddSwitch(description, 1), host);
  builder.node(host).mapped_name = description;
  builder.node(host).ports[1].state = PortState::kInit;
  const Fabric fabric = builder.Build();
  const std::string text = FormatDump(fabric);
  EXPECT_TRUE(Parsed(text) == fabric);
  const absl::Status status = ReadLines("f", text, kMaxDumpBytes, [](const Line& line) {
    EXPECT_LT(line.text.size(), 250U);
    EXPECT_FALSE(line.text.starts_with("do"));
    EXPECT_EQ(std::ranges::count(line.text, '"') % 4, 0) << line.text;
    EXPECT_FALSE(line.text.starts_with('[') && std::ranges::count(line.text, '=') > 0);
    return absl::OkStatus();
  });
  EXPECT_TRUE(status.ok());
}

TEST(FormatDumpTest, VersionOneNotesStillOpen) {
  const Fabric fabric = Parsed(
      "# mapperd-1 links Armed mtu 2048\n# mapperd-1 description 6122\n# mapperd-1 name 62\n" +
      std::string(kDump));
  EXPECT_EQ(fabric.Find(Guid{0xa0})->description, "a\"");
  EXPECT_EQ(fabric.Find(Guid{0xa0})->mapped_name, "b");
  EXPECT_EQ(fabric.Find(At(Guid{0xc0}, 1))->state, PortState::kArmed);
  EXPECT_EQ(fabric.Find(At(Guid{0xc0}, 1))->mtu, 2048);
}

TEST(SiteDumpTest, EachGivesItsCounts) {
  SKIP_WITHOUT_SITE_FILES();
  const struct {
    const char* file;
    FabricCounts census;
    Speed speed;
    int ends_at_speed;
    int without_lid;
  } kSites[] = {
      {"selene-compute-hdr.ibnet", {666, 4341, 12852}, Speed::kHdr, 25704, 0},
      {"putty-hdr.ibnet", {400, 2328, 8723}, Speed::kEdr, 8, 631 + 1},  // LID 65535, and 0.
      {"dgx-ndr.ibnet", {40, 582, 1114}, Speed::kNdr, 2228, 0},
      {"sx6036-qdr-152.ibnet", {8, 144, 192}, Speed::kFdr10, 94, 0},
      {"psmn-x5-qdr.ibnet", {11, 89, 159}, Speed::kDdr, 46, 0},
      {"ufm-lab-mixed.ibnet", {2, 13, 16}, Speed::kFdr, 24, 0},
      {"lab-edr-errorline.ibnet", {2, 6, 10}, Speed::kEdr, 8, 0},
      {"manpage-voltaire-g.ibnet", {2, 4, 7}, Speed::kSdr, 14, 0},
      {"avakas.ports", {25, 281, 569}, Speed::kQdr, 1136, 0},
      {"plafrim2-net0.ports", {7, 96, 155}, Speed::kQdr, 310, 0},
  };
  for (const auto& site : kSites) {
    SCOPED_TRACE(site.file);
    const Fabric fabric = SiteFabric(site.file);
    EXPECT_EQ(Count(fabric), site.census);
    std::ptrdiff_t ends = 0;
    for (const Node& node : fabric.nodes()) {
      ends += std::ranges::count(node.ports, site.speed, &Port::speed);
    }
    EXPECT_EQ(ends, site.ends_at_speed);
    EXPECT_EQ(std::ranges::count(fabric.end_ports(), Lid{}, &EndPort::lid), site.without_lid);
    EXPECT_TRUE(Parsed(FormatDump(fabric)) == fabric);
  }
}

TEST(SiteDumpTest, KeepsLmcAndEachEndsWidth) {
  SKIP_WITHOUT_SITE_FILES();
  const Fabric fabric = SiteFabric("manpage-voltaire-g.ibnet");
  EXPECT_EQ(fabric.FindEndPort(Guid{0x8f1040396055a})->lid, Lid{14});
  EXPECT_EQ(fabric.FindEndPort(Guid{0x8f1040396055a})->lmc, 1);
  EXPECT_EQ(fabric.Find(At(Guid{0x8f10400410015}, 1))->lanes, 1);
  EXPECT_EQ(fabric.Find(At(Guid{0x5442ba00003080}, 10))->lanes, 4);
}

}  // namespace
}  // namespace mapperd::test
