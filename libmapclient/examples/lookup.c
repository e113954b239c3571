/* Prints a host's ports and, given a peer, the hops to it.
 *
 *   cc lookup.c $(pkg-config --cflags --libs mapclient) -o lookup
 *   ./lookup node0001 node0008 */
#include <inttypes.h>
#include <mapclient.h>
#include <stdio.h>
#include <stdlib.h>

static void check(mapc_status status, const char* subject) {
  if (status == MAPC_OK) return;
  fprintf(stderr, "%s: %s\n", subject, mapc_status_text(status));
  exit(1);
}

/* Returns the GUID of the host's first port. */
static uint64_t show_host(const mapc_snapshot* map, const char* name) {
  uint32_t index;
  mapc_host host;
  uint64_t first = 0;
  check(mapc_snapshot_find_name(map, name, &index), name);
  check(mapc_snapshot_host(map, index, &host, sizeof host), name);
  for (uint32_t i = 0; i < host.ports; ++i) {
    mapc_port port;
    check(mapc_snapshot_port(map, index, i, &port, sizeof port), name);
    printf("%s %s:%d LID %d, %" PRIu32 " Gb/s, %s port %d\n", host.name, port.device, port.number,
           port.lid, port.megabits_per_second / 1000, port.leaf_name, port.leaf_port);
    if (i == 0) first = port.guid;
  }
  return first;
}

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    fprintf(stderr, "usage: %s HOST [PEER]\n", argv[0]);
    return 2;
  }
  mapc_snapshot* map;
  mapc_info info;
  check(mapc_snapshot_open(NULL, &map), "cannot open the map");
  check(mapc_snapshot_info(map, &info, sizeof info), "cannot read the map");
  printf("%s, epoch %" PRIu64 ", %" PRIu32 " hosts\n", info.cluster, info.epoch, info.hosts);

  const uint64_t from = show_host(map, argv[1]);
  if (argc == 3) {
    uint32_t hops;
    check(mapc_snapshot_hops(map, from, show_host(map, argv[2]), &hops), argv[2]);
    printf("%" PRIu32 " hops\n", hops);
  }
  mapc_snapshot_close(map);
  return 0;
}
