#include "core/formats/tables.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_replace.h"
#include "core/fabric/generate.h"
#include "core/fabric/paths.h"
#include "fmt/core.h"
#include "tests/unit/fabric/support.h"

namespace mapperd::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr char kIbroute[] =
    "Unicast lids [0x0-0x5] of switch DR path slid 0; dlid 0; 0,1 guid 0x00000000000000a0 (leaf):\n"
    "  Lid  Out   Destination\n"
    "       Port     Info \n"
    "0x0001 000 : (Switch portguid 0x00000000000000a0: 'leaf')\n"
    "0x0003 012 : (Channel Adapter portguid 0x00000000000000b1: 'one HCA-1')\n"
    "2 valid lids dumped \n";

absl::StatusOr<std::vector<Table>> ParseWith(const std::string& from, const std::string& to) {
  return ParseTables("f", absl::StrReplaceAll(kIbroute, {{from, to}}));
}

// Routes in which neighbouring entries differ.
Routes Patterned(const Fabric& fabric) {
  Routes routes = Align({}, fabric);
  for (std::size_t column = 0; column < routes.columns.size(); ++column) {
    Entries entries;
    for (Row row = 0; row < routes.switches.size(); ++row) {
      entries.push_back((column + row) % 7 == 0 ? kNoRoute
                                                : static_cast<PortNum>((column + row) % 5));
    }
    routes.columns[column] = MakeColumn(std::move(entries));
  }
  return routes;
}

// The ordered pairs of hosts whose route meets a missing entry.
int PairsWithoutRoute(const std::string& site) {
  const Fabric fabric = SiteFabric(site + ".ports");
  std::string text;
  for (const auto& file : std::filesystem::directory_iterator(SiteFile(site + ".lfts"))) {
    text += ReadFile(file, kMaxTablesBytes).value();
  }
  const Routes routes = RoutesFromTables(fabric, ParseTables(site, text).value());
  EXPECT_EQ(routes.unread.size(), site == "avakas" ? 0U : 1U);
  const std::vector<const EndPort*> hosts = HostsInLeafOrder(fabric);
  int pairs = 0;
  for (const EndPort* to : hosts) {
    const Entries& entries = *routes.columns[*routes.IndexOf({to->guid})];
    for (const EndPort* from : hosts) {
      std::optional<Row> row = from->row;
      while (row && entries[*row] != kNoRoute) {
        row = fabric.RowOf(fabric.SwitchAt(*row).port(entries[*row]).peer->node);
      }
      pairs += row && from != to;
    }
  }
  return pairs;
}

TEST(TablesTest, ReadsIbrouteAndOpenSm) {
  const Table want{Guid{0xa0}, {kNoRoute, PortNum{0}, kNoRoute, PortNum{12}}};
  EXPECT_THAT(ParseTables("f", kIbroute).value(), ElementsAre(want));
  for (const auto& [why, text] : WaysToSave(kIbroute)) {
    EXPECT_THAT(ParseTables("f", text).value(), ElementsAre(want)) << why;
  }
  EXPECT_THAT(ParseTables("f",
                          "Unicast lids [0-10] of switch Lid 1 guid 0x00000000000000a0 ('leaf'):\n"
                          "0x0001 000 # Switch portguid 0x00000000000000a0: 'leaf'\n"
                          "0x0003 012 # unknown node and type\n"
                          "10 lids dumped\n"
                          "Multicast mlids [0xc000-0xc3ff] of switch Lid 1 guid 0xa0 (leaf):\n"
                          "0xc000      x   x\n"
                          "1 valid mlids dumped\n")
                  .value(),
              ElementsAre(want));
}

TEST(TablesTest, ATableThatMayLackEntriesIsNotComplete) {
  const std::pair<const char*, const char*> kDamage[] = {
      {"2 valid lids dumped", "iberror: failed"},
      {"2 valid", "3 valid"},
      {"0x0003", "0x0000"},
      {"0x0003", "0x0006"},
      {"[0x0-", "[0x2-"},
      {"-0x5]", "-0x40]"},
  };
  for (const auto& [from, to] : kDamage) {
    const Table table = ParseWith(from, to).value().at(0);
    EXPECT_FALSE(table.complete) << to;
    EXPECT_EQ(table.by_lid.at(1), PortNum{0}) << to;
  }
}

TEST(TablesTest, ADamagedLineIsAnError) {
  EXPECT_THAT(ErrorOf(ParseWith("012", "01")), StartsWith("f:5: cannot read this"));
  EXPECT_THAT(ErrorOf(ParseWith("012", "256")), StartsWith("f:5: cannot read this"));
  EXPECT_THAT(ErrorOf(ParseWith("0x0003", "x0003")), StartsWith("f:5: cannot read this"));
  EXPECT_THAT(ErrorOf(ParseWith(" guid", "")), StartsWith("f:1: cannot read this"));
  EXPECT_THAT(ErrorOf(ParseWith("Unicast", "")), StartsWith("f:4: an entry comes outside"));
  EXPECT_TRUE(ParseTables("f", "hello").value().empty());
  EXPECT_THAT(ErrorOf(ParseTables("f", kIbroute + absl::StrReplaceAll(kIbroute, {{"012", "013"}}))),
              StartsWith("f:7: the table of 0x00000000000000a0 is given twice"));
}

TEST(TablesTest, RealSitesTables) {
  SKIP_WITHOUT_SITE_FILES();
  EXPECT_EQ(PairsWithoutRoute("avakas"), 0);
  EXPECT_EQ(PairsWithoutRoute("plafrim2-net0"), 2115);
}

TEST(FormatTablesTest, BothFormsReadBackEqual) {
  for (int seed = 0; seed < 30; ++seed) {
    const Fabric fabric = RandomFabric(seed, 1 + seed);
    Routes routes = Patterned(fabric);
    if (seed % 3 == 0) routes.unread = {fabric.switches()[0]};
    for (const TableForm form : {TableForm::kOpenSm, TableForm::kIbroute}) {
      const auto tables = ParseTables("f", FormatTables(fabric, routes, form));
      EXPECT_TRUE(RoutesFromTables(fabric, tables.value()) == routes) << "seed " << seed;
    }
  }
}

TEST(FormatTablesTest, OpenSmGetsEveryAddressWithItsOffsetInTheLowBits) {
  for (const Lid lid : {Lid{0}, Lid{2}, Lid{9}}) {  // Unassigned, another's, and not aligned.
    const Fabric tree = FatTree2(2);
    const Guid host = Described(tree, "node0002 HCA-1");
    const Fabric fabric = Edited(tree, host, [&](Node& node) {
      node.ports[1].lid = lid;
      node.ports[1].lmc = 1;
    });
    EXPECT_THAT(FormatTables(fabric, Patterned(fabric)),
                HasSubstr(fmt::format("0x0006 004 # portguid {0}\n0x0007 000 # portguid {0}\n",
                                      ToString(fabric.Find(At(host, 1))->guid))));
  }
}

}  // namespace
}  // namespace mapperd::test
