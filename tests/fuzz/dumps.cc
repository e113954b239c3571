// An input consists of a dump, its tables and a name map, as `mapctl --file --tables
// --node-name-map` takes them. A missing piece defaults to the last piece, so any single file is a
// valid input.
#include "core/fabric/generate.h"
#include "core/formats/dump.h"
#include "core/formats/name_map.h"
#include "core/formats/tables.h"
#include "core/routing/router.h"
#include "fmt/core.h"
#include "tests/fuzz/fuzz.h"

namespace mapperd::fuzz {
namespace {

// Writing a fabric as a dump and reading it back must give the same fabric.
void CheckRoundTrip(const Fabric& fabric) {
  if (fabric.nodes().empty()) return;  // All were duplicates.
  const absl::StatusOr<Fabric> again = ParseDump("again", FormatDump(fabric));
  Require(again.ok() && *again == fabric, "a dump reads back equal: " + again.status().ToString());
}

bool Run(std::string_view input) {
  std::vector<std::string_view> pieces = Pieces(input);
  pieces.resize(3, std::string_view(pieces.back()));
  const auto dump = ParseDumpWithDuplicates("dump", pieces[0]);
  const auto tables = ParseTables("tables", pieces[1]);
  const auto names = ParseNameMap("names", pieces[2]);
  const bool has_tables = Accepted(tables.status());
  const bool has_names = Accepted(names.status());
  if (!Accepted(dump.status())) return has_tables || (has_names && !names->empty());
  if (!dump->duplicates.empty()) {
    Require(!Accepted(ParseDump("dump", pieces[0]).status()), "only doctor reads duplicates");
  }
  const Fabric fabric = has_names ? WithNames(dump->fabric, *names) : dump->fabric;
  CheckRoundTrip(fabric);
  Exercise(fabric, RoutesFromTables(fabric, has_tables ? *tables : std::vector<Table>()));
  return true;
}

constexpr char kPortList[] =
    "DR path slid 0; dlid 0; 0 -> new Channel Adapter {00000000000000b0} portnum 1 lid 0-0 \"\"\n"
    "DR path slid 0; dlid 0; 0,1 -> new Switch {00000000000000a0} portnum 0 lid 0-0 \"\"\n"
    "DR path slid 0; dlid 0; 0,1,2 -> known Channel Adapter {00000000000000b0} portnum 2\n"
    "SW 1 4 0x00000000000000a0 4x SDR      'a' - 'b'\n"
    "SW 1 3 0x00000000000000a0 1x FDR10 - RT 6 1 0x00000000000000c1 ( 'a' - 'b' - 'gate' )\n"
    "SW 1 2 0x00000000000000a0 4x QDR - CA 5 2 0x00000000000000b2 ( 'a' - 'b' - 'one HCA-1' )\n"
    "SW 1 1 0x00000000000000a0 4x QDR - CA 4 1 0x00000000000000b1 ( 'a' - 'b' - 'one HCA-1' )\n"
    "RT 6 1 0x00000000000000c1 1x FDR10 - SW 1 3 0x00000000000000a0 ( 'gate' - 'a' - 'b' )\n"
    "CA 5 2 0x00000000000000b2 4x QDR - SW 1 2 0x00000000000000a0 ( 'one HCA-1' - 'a' - 'b' )\n"
    "CA 4 1 0x00000000000000b1 4x QDR - SW 1 1 0x00000000000000a0 ( 'one HCA-1' - 'a' - 'b' )\n";

// A terminal's log of `ibnetdiscover -g`, in which two adapters have one GUID.
constexpr char kLog[] =
    "\xef\xbb\xbf[root@a ~]# ibnetdiscover -g\r\n\x1b[01;32mswitchguid=0xa0(a0)\t# Line 1\r\n"
    "Switch 8 \"S-a0\" # \"MF0;leaf:MQM8700/U1\" enhanced port 0 lid 1 lmc 0\r\n"
    "[1][ext 3] \"H-b0\"[1](b1) # \"login\" lid 4 4xHDR\r\n"
    "[2] \"H-b0\"[1](b1) # \"two mlx5_0\" lid 65535 4xXDR\r\n"
    "[8] \"H-d0\"[1](d0) # \"Aggregation Node\" lid 8 ????? (scp)\r\n"
    "Ca 2 \"H-b0\" # \"one mlx5_0\"\r\n[1](b1) \"S-a0\"[1] # lid 4 lmc 1 \"leaf\" lid 1 4xHDR\r\n"
    "Ca 2 \"H-b0\" # \"two mlx5_0\"\r\n[1](b1) \"S-a0\"[2] # lid 0 lmc 0 \"leaf\" lid 1 4xXDR\r\n"
    "Ca 1 \"H-d0\" # \"Aggregation Node\"\r\n[1](d0) \"S-a0\"[8] # lid 8 lmc 0 \"\" lid 1 "
    "?????\r\n";

constexpr char kNames[] = "# names\n0xa0 \"leaf 1\" # note\nH-00000000000000b1 one\n193 “gate”\n";

std::vector<std::string> Seeds() {
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string_view(kPortList)) utf16 += {c, '\0'};
  std::vector<std::string> seeds = {kNames, kLog, utf16, Joined({kPortList, "", kNames})};
  for (int seed = 0; seed < 4; ++seed) {
    const Fabric fabric = RandomFabric(seed, 1 + seed, 2);
    const TableForm form = seed % 2 == 0 ? TableForm::kOpenSm : TableForm::kIbroute;
    const std::string tables = FormatTables(fabric, RouteFabric(fabric).routes, form);
    const std::string names = fmt::format("{} \"one\"\n", ToString(fabric.nodes().back().guid));
    seeds.push_back(Joined({FormatDump(fabric), tables, names}));
    if (seed < 2) seeds.push_back(tables + "Multicast mlids [0xc000-0xc3ff]\n0xc000 x\n");
  }
  return seeds;
}

}  // namespace

const Target kDumps = {Run, Seeds};

}  // namespace mapperd::fuzz
