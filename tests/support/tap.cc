// Preloaded into OpenSM or mapperd, this counts the Set requests that the program really hands to
// libibumad, in the file that MAPPERD_TAP names. It can also stall the program at a table write.
#include "tests/support/tap.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sm.h>
#include <sys/mman.h>
#include <unistd.h>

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

}  // namespace

extern "C" [[gnu::visibility("default")]] int umad_send(int portid, int agentid, void* umad,
                                                        int length, int timeout_ms, int retries) {
  static const auto real = reinterpret_cast<decltype(&umad_send)>(dlsym(RTLD_NEXT, "umad_send"));
  const auto* header = static_cast<const umad_hdr*>(umad_get_mad(umad));
  if (header->method == UMAD_METHOD_SET) {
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
