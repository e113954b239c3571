// An ordinary rdma_cm program. It writes the bytes of the path record that librdmacm finds for an
// IP address, and nothing if there is none.
#include <infiniband/sa.h>
#include <rdma/rdma_cma.h>

#include <cstdio>

int main(int argc, char** argv) {
  const rdma_addrinfo hints{.ai_port_space = RDMA_PS_TCP};
  rdma_addrinfo* found = nullptr;
  if (argc != 2 || rdma_getaddrinfo(argv[1], "7471", &hints, &found) != 0) {
    std::perror("rdma_getaddrinfo");
    return 1;
  }
  if (found->ai_route_len > 0) {
    const ibv_path_record& path = static_cast<const ibv_path_data*>(found->ai_route)->path;
    std::fwrite(&path, sizeof path, 1, stdout);
  }
  rdma_freeaddrinfo(found);
  return 0;
}
