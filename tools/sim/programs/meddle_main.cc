// Does to a simulated fabric what mapperd never would.
//   mapperd-meddle entry DIRECTED_ROUTE LID PORT   changes one entry of a switch's table
//   mapperd-meddle wipe DIRECTED_ROUTE BLOCKS      blanks a table, as a switch's reboot does
//   mapperd-meddle join                            joins IPoIB's broadcast group; prints its LID
#include <infiniband/mad.h>
#include <infiniband/umad.h>

#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "core/fabric/ids.h"
#include "fmt/core.h"

namespace {

using mapperd::kLidsPerBlock;
using Block = std::array<std::uint8_t, kLidsPerBlock>;

bool Write(const ibmad_port* port, ib_portid_t& target, int number, Block block) {
  return smp_set_via(block.data(), &target, IB_ATTR_LINEARFORWTBL, number, 0, port) != nullptr;
}

bool Join(const ibmad_port* port) {
  ib_portid_t manager{};
  ib_portid_t self{};
  int number = 0;
  ibmad_gid_t gid{};
  if (ib_resolve_smlid_via(&manager, 0, port) < 0 ||
      ib_resolve_self_via(&self, &number, &gid, port) < 0) {
    return false;
  }
  ibmad_gid_t broadcast = {0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, 0,    0,
                           0,    0,    0,    0,    0xff, 0xff, 0xff, 0xff};
  std::array<std::uint8_t, IB_SA_DATA_SIZE> record{};
  mad_set_array(record.data(), 0, IB_SA_MCM_MGID_F, broadcast);
  mad_set_array(record.data(), 0, IB_SA_MCM_PORTGID_F, gid);
  mad_set_field(record.data(), 0, IB_SA_MCM_JOIN_STATE_F, 1);
  constexpr std::uint64_t kGroupPortAndState = 1 | 1 << 1 | 1 << 16;  // The component mask.
  ib_sa_call_t call{
      .attrid = IB_SA_ATTR_MCRECORD, .mask = kGroupPortAndState, .method = IB_MAD_METHOD_SET};
  if (sa_rpc_call(port, record.data(), &manager, &call, 30'000) == nullptr) return false;
  fmt::print("{}\n", mad_get_field(record.data(), 0, IB_SA_MCM_MLID_F));
  return true;
}

bool Meddle(const ibmad_port* port, std::vector<std::string> words) {
  if (words == std::vector<std::string>{"join"}) return Join(port);
  ib_portid_t target{};
  if (words.size() < 3 || str2drpath(&target.drpath, words[1].data(), 0, 0) < 0) return false;
  const int number = std::stoi(words[2]);
  Block block{};
  if (words[0] == "entry" && words.size() == 4) {
    if (!smp_query_via(block.data(), &target, IB_ATTR_LINEARFORWTBL, number / kLidsPerBlock, 0,
                       port)) {
      return false;
    }
    block[number % kLidsPerBlock] = std::stoi(words[3]);
    return Write(port, target, number / kLidsPerBlock, block);
  }
  block.fill(0xff);
  bool done = words[0] == "wipe";
  for (int i = 0; done && i < number; ++i) done = Write(port, target, i, block);
  // SwitchInfo, with a LinearFDBTop of 0.
  done = done && smp_query_via(block.data(), &target, IB_ATTR_SWITCH_INFO, 0, 0, port) != nullptr;
  mad_set_field(block.data(), 0, IB_SW_LINEAR_FDB_TOP_F, 0);
  mad_set_field(block.data(), 0, IB_SW_STATE_CHANGE_F, 0);
  return done && smp_set_via(block.data(), &target, IB_ATTR_SWITCH_INFO, 0, 0, port) != nullptr;
}

}  // namespace

int main(int argc, char** argv) {
  std::array<int, 3> classes = {IB_SMI_CLASS, IB_SMI_DIRECT_CLASS, IB_SA_CLASS};
  ibmad_port* port = mad_rpc_open_port(nullptr, 0, classes.data(), classes.size());
  if (port == nullptr) return 1;  // libibmad has said why.
  const bool done = Meddle(port, {argv + 1, argv + argc});
  mad_rpc_close_port(port);
  return done ? 0 : 1;
}
