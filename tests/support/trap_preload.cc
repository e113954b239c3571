// ibsim discards every TrapRepress and times nothing out, so an OpenSM that has sent a trap would
// wait for ever, and never finish another sweep. A standby sends one when it outranks the master.
// Preloaded, this has each trap time out as well as arrive, as the kernel would on a lost answer.
#include <dlfcn.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>

#include <cstdint>

extern "C" [[gnu::visibility("default")]] int umad_send(int portid, int agentid, void* umad,
                                                        int length, int timeout_ms, int retries) {
  static const auto real = reinterpret_cast<decltype(&umad_send)>(dlsym(RTLD_NEXT, "umad_send"));
  if (static_cast<const umad_hdr*>(umad_get_mad(umad))->method != UMAD_METHOD_TRAP) {
    return real(portid, agentid, umad, length, timeout_ms, retries);
  }
  if (const int error = real(portid, agentid, umad, length, timeout_ms, retries)) return error;
  constexpr std::uint16_t kLidOfNobody = 0xbfff;  // ibsim reports a loss for what it cannot route.
  umad_get_mad_addr(umad)->lid = htobe16(kLidOfNobody);
  return real(portid, agentid, umad, length, timeout_ms, retries);
}
