// Preloaded into OpenSM or mapperd, this counts the Set requests that the program really hands to
// libibumad, in the file that MAPPERD_TAP names. It can also stall the program at a table write.
// If MAPPERD_TAP_LOG names a file, every datagram adds a line to it: its class, method and
// attribute.
#include "tools/sim/programs/tap.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sm.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace {

using mapperd::test::Tap;

Tap& SharedTap() {
  static Tap* const tap = [] {
    const int file = open(std::getenv("MAPPERD_TAP"), O_RDWR | O_CLOEXEC);
    void* memory = mmap(nullptr, sizeof(Tap), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED) std::abort();
    close(file);
    return static_cast<Tap*>(memory);
  }();
  return *tap;
}

void Record(const umad_hdr& header) {
  static const char* const path = std::getenv("MAPPERD_TAP_LOG");
  if (path == nullptr) return;
  static const int log = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (dprintf(log, "%02x %02x %04x\n", header.mgmt_class, header.method, be16toh(header.attr_id)) <
      0) {
    std::abort();
  }
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int umad_send(int portid, int agentid, void* umad,
                                                        int length, int timeout_ms, int retries) {
  static const auto real = reinterpret_cast<decltype(&umad_send)>(dlsym(RTLD_NEXT, "umad_send"));
  const auto* header = static_cast<const umad_hdr*>(umad_get_mad(umad));
  Record(*header);
  const bool is_subscription = header->mgmt_class == UMAD_CLASS_SUBN_ADM &&
                               be16toh(header->attr_id) == UMAD_ATTR_INFORM_INFO;
  if (header->method == UMAD_METHOD_SET && !is_subscription) {
    Tap& tap = SharedTap();
    ++tap.sets;
    if (header->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE &&
        be16toh(header->attr_id) == UMAD_SM_ATTR_LINEAR_FT) {
      while ((tap.is_stalled = tap.table_writes == tap.stall_after)) usleep(1000);
      ++tap.table_writes;
    }
  }
  return real(portid, agentid, umad, length, timeout_ms, retries);
}
