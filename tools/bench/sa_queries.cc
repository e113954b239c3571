// Asks the SA for the path between each pair of port GUIDs on the command line, one at a time, and
// prints the microseconds that each took.
#include <infiniband/mad.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <string>

int main(int argc, char** argv) {
  std::array<int, 3> classes = {IB_SMI_CLASS, IB_SMI_DIRECT_CLASS, IB_SA_CLASS};
  ibmad_port* port = mad_rpc_open_port(nullptr, 0, classes.data(), classes.size());
  ib_portid_t manager{};
  if (port == nullptr || ib_resolve_smlid_via(&manager, 0, port) != 0) return 1;
  for (int i = 1; i + 1 < argc; i += 2) {
    std::array<std::uint64_t, 2> from = {htobe64(IB_DEFAULT_SUBN_PREFIX)}, to = from;
    from[1] = htobe64(std::stoull(argv[i]));
    to[1] = htobe64(std::stoull(argv[i + 1]));
    std::array<std::uint8_t, IB_MAD_SIZE> record{};
    const auto start = std::chrono::steady_clock::now();
    if (ib_path_query_via(port, reinterpret_cast<std::uint8_t*>(from.data()),
                          reinterpret_cast<std::uint8_t*>(to.data()), &manager,
                          record.data()) <= 0) {
      return 1;
    }
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    std::printf("%f\n", took.count());
  }
}
