/* libmapclient: the fabric's map, read from the files that the local mapperd keeps.
 *
 * Look-ups send no message and need no running daemon. The library never prints, exits or starts
 * a thread. Link with -lmapclient; pkg-config and CMake know it as "mapclient".
 *
 * Outputs change only on MAPC_OK. Every function that returns a status may return
 * MAPC_ERR_INVALID for a NULL argument, and MAPC_ERR_DAMAGED, since each part of the map is
 * checked when it is first read.
 *
 * Structs grow at their end, so a function that fills one takes its size: pass sizeof. It writes
 * exactly that many bytes, and zeroes the fields that are newer than the library. Strings are
 * printable UTF-8, never NULL, and last as long as their snapshot. */
#ifndef MAPCLIENT_H
#define MAPCLIENT_H

#include <stddef.h>
#include <stdint.h>

#define MAPC_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases may add values to every enum. */
typedef enum mapc_status {
  MAPC_OK = 0,
  MAPC_ERR_INVALID = 1,      /* A NULL argument, an index out of range or too small a struct. */
  MAPC_ERR_NO_MAP = 2,       /* No daemon has published a map in the run folder. */
  MAPC_ERR_DAMAGED = 3,      /* The map file is cut short or damaged. */
  MAPC_ERR_VERSION = 4,      /* The map file has a newer major version than this library. */
  MAPC_ERR_SYSTEM = 5,       /* errno has the cause. */
  MAPC_ERR_UNKNOWN_HOST = 6, /* No such host is in the snapshot. */
  MAPC_ERR_UNKNOWN_PORT = 7, /* No such port is in the snapshot. */
  MAPC_ERR_UNREACHABLE = 8,  /* No route joins the ports. */
  MAPC_ERR_UNREAD_TABLE = 9, /* The route crosses a switch whose table could not be read. */
  MAPC_ERR_TIMEOUT = 10      /* No new epoch yet. */
} mapc_status;

/* A sentence for people, in static storage. Never NULL. */
MAPC_API const char* mapc_status_text(mapc_status status);

/* ---- Snapshots ---- */

/* One whole epoch, which never changes. It stays valid until it is closed, whatever becomes of the
 * daemon and its files, and in a child after fork. It holds no descriptor. Any number of threads
 * may read it at once, and no reading function blocks or allocates. */
typedef struct mapc_snapshot mapc_snapshot;

/* Opens the latest map in run_dir. NULL means $MAPPERD_RUN_DIR, or else /run/mapperd.
 *   MAPC_ERR_NO_MAP, MAPC_ERR_VERSION, MAPC_ERR_SYSTEM */
MAPC_API mapc_status mapc_snapshot_open(const char* run_dir, mapc_snapshot** snapshot);
/* No other thread may be using it. NULL is ignored. */
MAPC_API void mapc_snapshot_close(mapc_snapshot* snapshot);

/* As things stood when the snapshot was opened. Times are milliseconds since 1970, UTC. */
typedef struct mapc_info {
  const char* cluster;
  uint64_t epoch;
  int64_t changed_at_ms;
  int64_t confirmed_at_ms; /* When the fabric last answered as the map says. */
  uint32_t installed;      /* 1 if the switches hold this epoch's routes. */
  uint32_t hosts;          /* Hosts have indexes from 0 to hosts - 1, in the order of names. */
} mapc_info;

MAPC_API mapc_status mapc_snapshot_info(const mapc_snapshot* snapshot, mapc_info* info,
                                        size_t size);

/* ---- Hosts and ports ---- */

typedef enum mapc_name_source {
  MAPC_NAME_GUID = 0, /* It has no name of its own, and goes by its node GUID. */
  MAPC_NAME_DESCRIPTION = 1,
  MAPC_NAME_NODE_NAME_MAP = 2,
  MAPC_NAME_AGENT = 3 /* What the daemon on that host calls it. */
} mapc_name_source;

typedef struct mapc_host {
  const char* name;     /* No other host has it, in any case. */
  uint32_t name_source; /* A mapc_name_source. */
  uint32_t present;     /* 0 if all its links are down, and the map only remembers it. */
  uint32_t ports;       /* Its cabled ports have indexes from 0 to ports - 1. */
  uint32_t reserved;
} mapc_host;

typedef enum mapc_port_state { /* The values of PortInfo and of ibv_port_state. */
                               MAPC_PORT_DOWN = 1,
                               MAPC_PORT_INIT = 2,
                               MAPC_PORT_ARMED = 3,
                               MAPC_PORT_ACTIVE = 4
} mapc_port_state;

/* GUIDs and LIDs are in host byte order. What the map does not know is 0 or "". */
typedef struct mapc_port {
  uint64_t guid;
  uint64_t node_guid;
  uint64_t leaf_guid; /* The switch that it is cabled to. */
  const char* leaf_name;
  const char* device; /* As the adapter describes itself: "mlx5_0" or "HCA-1". */
  uint32_t megabits_per_second;
  uint32_t mtu; /* In bytes. */
  uint16_t lid; /* The first of 2^lmc. 0 if it has none, or it has gone to another port. */
  uint8_t lmc;
  uint8_t state;     /* A mapc_port_state. */
  uint8_t number;    /* On its adapter, from 1. */
  uint8_t leaf_port; /* On its leaf. */
  uint16_t reserved;
} mapc_port;

MAPC_API mapc_status mapc_snapshot_host(const mapc_snapshot* snapshot, uint32_t index,
                                        mapc_host* host, size_t size);
MAPC_API mapc_status mapc_snapshot_port(const mapc_snapshot* snapshot, uint32_t host,
                                        uint32_t index, mapc_port* port, size_t size);

/* Stores in *host the index of the host called "NAME" or "CLUSTER/NAME", in any ASCII case.
 *   MAPC_ERR_UNKNOWN_HOST */
MAPC_API mapc_status mapc_snapshot_find_name(const mapc_snapshot* snapshot, const char* name,
                                             uint32_t* host);
/* Stores in *host the index of the host that has the port, and in *port, unless that is NULL, the
 * port's index in it. Any of a port's 2^lmc LIDs finds it.
 *   MAPC_ERR_UNKNOWN_PORT  no port has that GUID or LID
 *   MAPC_ERR_UNKNOWN_HOST  it belongs to a switch or an aggregation node */
MAPC_API mapc_status mapc_snapshot_find_guid(const mapc_snapshot* snapshot, uint64_t port_guid,
                                             uint32_t* host, uint32_t* port);
MAPC_API mapc_status mapc_snapshot_find_lid(const mapc_snapshot* snapshot, uint16_t lid,
                                            uint32_t* host, uint32_t* port);

/* Stores in *hops the number of links on the route from port GUID src to the first LID of dst
 * (0 if they are equal). Either may be a switch.
 *   MAPC_ERR_UNKNOWN_PORT  src or dst is not in this snapshot
 *   MAPC_ERR_UNREACHABLE   both are known, but no route joins them
 *   MAPC_ERR_UNREAD_TABLE  the map cannot tell */
MAPC_API mapc_status mapc_snapshot_hops(const mapc_snapshot* snapshot, uint64_t src, uint64_t dst,
                                        uint32_t* hops);

/* ---- Watching ---- */

/* Follows the epochs in a run folder, across restarts of the daemon and before its first start.
 * Threads may share one, and each epoch then goes to one of them. A child after fork may only
 * close it. It holds three descriptors, all closed on exec. */
typedef struct mapc_watch mapc_watch;

/* run_dir is as for mapc_snapshot_open, and need not exist yet. `seen` is the snapshot that the
 * caller has, so that no change since then is missed; with NULL, the first map is news too.
 *   MAPC_ERR_SYSTEM */
MAPC_API mapc_status mapc_watch_open(const char* run_dir, const mapc_snapshot* seen,
                                     mapc_watch** watch);
/* No other thread may be using it. NULL is ignored. Its snapshots stay valid. */
MAPC_API void mapc_watch_close(mapc_watch* watch);

/* A descriptor for poll, select or epoll, the same for the life of the watch, or -1 for NULL. Do
 * not read or close it. It is readable from a new epoch until mapc_watch_next is called. It also
 * becomes readable with no news when the daemon stops or starts, and once a second while there is
 * none: mapc_watch_next then gives MAPC_ERR_TIMEOUT. */
MAPC_API int mapc_watch_fd(const mapc_watch* watch);

/* Opens the latest map, if it is not the one last seen; epochs in between are skipped. Waits up to
 * timeout_ms for one: 0 never waits, and a negative value waits for ever. The caller closes the
 * snapshot. The watch goes on working after any error.
 *   MAPC_ERR_TIMEOUT, MAPC_ERR_VERSION, MAPC_ERR_SYSTEM */
MAPC_API mapc_status mapc_watch_next(mapc_watch* watch, int timeout_ms, mapc_snapshot** snapshot);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_H */
