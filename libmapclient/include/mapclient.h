/* libmapclient reads the map of an InfiniBand fabric from the files that the local mapperd keeps.
 * Link with -lmapclient. pkg-config and CMake know the library as "mapclient".
 *
 *   mapc_snapshot* map;
 *   uint32_t host;
 *   mapc_port port;
 *   if (mapc_snapshot_open(NULL, &map) != MAPC_OK) return;
 *   if (mapc_snapshot_find_name(map, "node7", &host) == MAPC_OK &&
 *       mapc_snapshot_port(map, host, 0, &port, sizeof port) == MAPC_OK) {
 *     printf("LID %d on %s\n", port.lid, port.leaf_name);
 *   }
 *   mapc_snapshot_close(map);
 *
 * Look-ups send no message and need no running daemon. The library never prints or exits. It starts
 * threads only in the two functions whose names end in _remote.
 *
 * These rules hold for every function, unless its comment says otherwise:
 *
 * - Outputs are written only when the function returns MAPC_OK.
 * - A function's comment lists the errors that are particular to it. Any function that returns a
 *   status may also return these two:
 *     MAPC_ERR_INVALID  a pointer is NULL, an index is out of range, or `size` is too small
 *     MAPC_ERR_DAMAGED  the map is damaged. Each part of the map is checked when it is first read,
 *                       so this can happen long after the snapshot was opened.
 * - A function that fills a struct takes the struct's `size`: pass sizeof. Later releases may add
 *   fields at the end of a struct. The function writes exactly `size` bytes, and sets to zero any
 *   field that is newer than the library.
 * - Strings are printable UTF-8 and never NULL. They belong to their snapshot, and are valid until
 *   the snapshot is closed.
 * - Later releases may add values to any enum. */
#ifndef MAPCLIENT_H
#define MAPCLIENT_H

#include <stddef.h>
#include <stdint.h>

#define MAPC_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

#define MAPC_NONE UINT32_MAX /* An index or a number that is unknown or does not apply. */

typedef enum mapc_status {
  MAPC_OK = 0,
  MAPC_ERR_INVALID = 1,      /* An argument is NULL, out of range or malformed. */
  MAPC_ERR_NO_MAP = 2,       /* The daemon has not published a map. */
  MAPC_ERR_DAMAGED = 3,      /* The map file is truncated or damaged. */
  MAPC_ERR_VERSION = 4,      /* The map file has a newer major version than this library. */
  MAPC_ERR_SYSTEM = 5,       /* A system call or an allocation failed. errno has the cause. */
  MAPC_ERR_UNKNOWN_HOST = 6, /* The snapshot has no such host. */
  MAPC_ERR_UNKNOWN_PORT = 7, /* The snapshot has no such port. */
  MAPC_ERR_UNREACHABLE = 8,  /* No route joins the ports. */
  MAPC_ERR_UNREAD_TABLE = 9, /* The route crosses a switch whose table mapperd could not read. */
  MAPC_ERR_TIMEOUT = 10,     /* There is no new epoch yet. */
  MAPC_ERR_UNKNOWN = 11,     /* The map lacks the information to answer. */
  MAPC_ERR_PARTITIONED = 12, /* The ports share no partition, or not the requested partition. */
  MAPC_ERR_REMOTE = 13,      /* The remote daemon does not answer. */
  MAPC_ERR_CREDENTIAL = 14,  /* The credential cannot be read, or authentication failed. */
  MAPC_ERR_MODULE = 15,      /* The gRPC module is missing, or was loaded before a fork. */
  MAPC_ERR_NO_DAEMON = 16,   /* The local daemon does not answer, or has no coordinator. */
  MAPC_ERR_UNKNOWN_CLUSTER = 17, /* The cluster is neither this cluster nor one of its peers. */
  MAPC_ERR_UNKNOWN_NAME = 18,    /* No port name that the caller may see matches. */
  MAPC_ERR_NAME_TAKEN = 19,      /* The calling user has already published that port name. */
  MAPC_ERR_LIMIT = 20,           /* A string is too long, or a quota is used up. */
  MAPC_ERR_TOO_FEW = 21          /* There are fewer healthy hosts than were requested. */
} mapc_status;

/* Returns a message for people that describes `status`. It is in static storage, and never NULL. */
MAPC_API const char* mapc_status_text(mapc_status status);

/* ---- Snapshots ---- */

/* A snapshot is one whole version of the map. Versions are called epochs, and are numbered in
 * ascending order. A snapshot never changes: open another, or use a mapc_watch, to see a later
 * epoch.
 *
 * A snapshot is valid until it is closed, even if the daemon stops or removes its files, and also
 * in a child after fork. It holds no file descriptor. Any number of threads may read it at once.
 * No function that reads a snapshot blocks, and only mapc_snapshot_pick allocates. */
typedef struct mapc_snapshot mapc_snapshot;

/* Opens the latest map in the daemon's run folder, `run_dir`. If run_dir is NULL or empty, the
 * folder is $MAPPERD_RUN_DIR, or /run/mapperd if that is not set. The files are memory-mapped, not
 * read whole. The caller closes *snapshot.
 *   MAPC_ERR_NO_MAP   the folder does not exist, or no daemon has published a map there
 *   MAPC_ERR_VERSION  the map needs a newer libmapclient
 *   MAPC_ERR_SYSTEM   a file cannot be opened or mapped */
MAPC_API mapc_status mapc_snapshot_open(const char* run_dir, mapc_snapshot** snapshot);

/* Fetches the latest map from a daemon over gRPC, into this process's memory. The result works like
 * a local snapshot, and the caller closes it. The first call loads libmapclient-grpc.so.
 *
 * `address` is "HOST", "HOST:PORT" or "unix:PATH". `credential` is the path of a credential file
 * from `mapctl init`, and may be NULL for a unix socket. The call retries for up to timeout_ms, or
 * for ever if that is negative.
 *   MAPC_ERR_INVALID     the address is malformed
 *   MAPC_ERR_REMOTE      the daemon did not deliver a map in time
 *   MAPC_ERR_CREDENTIAL  the credential cannot be read, or either side refuses the other's
 *   MAPC_ERR_NO_MAP      the daemon answers, but has no map yet
 *   MAPC_ERR_VERSION     the map needs a newer libmapclient
 *   MAPC_ERR_MODULE      libmapclient-grpc.so is not installed, or this process was forked from a
 *                        process that had used it
 *   MAPC_ERR_SYSTEM      the process is out of memory, descriptors or threads */
MAPC_API mapc_status mapc_snapshot_open_remote(const char* address, const char* credential,
                                               int timeout_ms, mapc_snapshot** snapshot);

/* Frees a snapshot and its strings. No other thread may be using it. NULL is ignored. */
MAPC_API void mapc_snapshot_close(mapc_snapshot* snapshot);

/* Facts about a snapshot, as of when it was opened. Times are milliseconds since 1970, UTC. */
typedef struct mapc_info {
  const char* cluster; /* The cluster's name. */
  uint64_t epoch;
  int64_t changed_at_ms;   /* When this epoch was made. */
  int64_t confirmed_at_ms; /* When mapperd last found that the fabric matched the map. */
  uint32_t installed;      /* 1 if the switches hold this epoch's routes. */
  uint32_t hosts;          /* The number of hosts. They are indexed from 0, sorted by name. */
  uint64_t subnet_prefix;  /* The upper 64 bits of every GID, or 0 if unknown. */
  /* The number of switches that may route adaptively. If it is not 0, packets may leave the routes
   * in the map, so paths and hop counts are approximate. */
  uint64_t adaptive_switches;
} mapc_info;

/* Fills *info with the facts about `snapshot`. */
MAPC_API mapc_status mapc_snapshot_info(const mapc_snapshot* snapshot, mapc_info* info,
                                        size_t size);

/* A host on several InfiniBand subnets runs one daemon for each subnet, and each daemon has its own
 * run folder. This is a list of those folders. It never changes, and threads may share it. */
typedef struct mapc_subnets mapc_subnets;

/* Lists the run folders that contain a map. It looks at `run_dir`, which is as for
 * mapc_snapshot_open, and at the sibling folders whose names add "-NAME" to it, such as
 * /run/mapperd-storage. The list may be empty. The caller closes *subnets.
 *   MAPC_ERR_SYSTEM  a system call or an allocation failed */
MAPC_API mapc_status mapc_subnets_open(const char* run_dir, mapc_subnets** subnets);
/* Frees the list and its strings. NULL is ignored. */
MAPC_API void mapc_subnets_close(mapc_subnets* subnets);
/* Returns the absolute path of the folder at `index`, or NULL if index is past the end. The list is
 * sorted by path. Pass the path to mapc_snapshot_open. */
MAPC_API const char* mapc_subnets_run_dir(const mapc_subnets* subnets, uint32_t index);

/* ---- Hosts and ports ----
 *
 * A host's index is valid only within one snapshot. To follow a host from one epoch to the next,
 * keep its name or a port GUID.
 *
 * A host's agent is the mapperd that runs on that host. The agent reports what the fabric cannot
 * show: the host's IP addresses, verbs devices, PCI addresses and NUMA nodes. */

/* Where a host's name comes from. */
typedef enum mapc_name_source {
  MAPC_NAME_GUID = 0,          /* The host has no name, so its node GUID is used. */
  MAPC_NAME_DESCRIPTION = 1,   /* The node description of its adapter. */
  MAPC_NAME_NODE_NAME_MAP = 2, /* The site's node name map. */
  MAPC_NAME_AGENT = 3          /* The host's agent. */
} mapc_name_source;

typedef enum mapc_host_state {
  MAPC_HOST_UNKNOWN = 0, /* A link is up, but the subnet manager has not made any port Active. */
  MAPC_HOST_UP = 1,      /* The host has an Active port that is not drained. */
  MAPC_HOST_DOWN = 2,    /* All the host's links are down. */
  MAPC_HOST_DRAINED = 3  /* The host works, but an admin wants no new job on it. */
} mapc_host_state;

typedef struct mapc_host {
  const char* name;     /* Unique in the snapshot, even when case is ignored. */
  uint32_t name_source; /* A mapc_name_source. */
  uint32_t present;     /* 0 if all its links are down, and the map only remembers the host. */
  uint32_t ports;       /* The number of its cabled ports. They are indexed from 0. */
  uint32_t state;       /* A mapc_host_state. */
  uint64_t incarnation; /* Changes at each boot; compare only for equality. 0 without an agent. */
  uint32_t addresses;   /* The number of its IP addresses. They are indexed from 0. */
  uint32_t has_agent;   /* 0 if no agent has reported. Addresses, for example, are then unknown. */
} mapc_host;

/* The values are those of PortInfo and of ibv_port_state. */
typedef enum mapc_port_state {
  MAPC_PORT_DOWN = 1,
  MAPC_PORT_INIT = 2,
  MAPC_PORT_ARMED = 3,
  MAPC_PORT_ACTIVE = 4
} mapc_port_state;

/* A port of a host's adapter. GUIDs and LIDs are in host byte order. A field that the map does not
 * know is 0 or "", except for numa_node. */
typedef struct mapc_port {
  uint64_t guid;
  uint64_t node_guid; /* The GUID of its adapter. */
  uint64_t leaf_guid; /* The GUID of its leaf, which is the switch that the port is cabled to. */
  const char* leaf_name;
  /* The verbs device, such as "mlx5_0". Without an agent, this is the device's name in the node
   * description, such as "HCA-1". */
  const char* device;
  uint32_t megabits_per_second; /* The data rate of its link. */
  uint32_t mtu;                 /* In bytes. */
  /* The first of the port's 2^lmc LIDs. It is 0 if the port has no LID, or if the port is absent
   * and another port now has its LID. */
  uint16_t lid;
  uint8_t lmc;
  uint8_t state;           /* A mapc_port_state. */
  uint8_t number;          /* The port's number on its adapter, from 1. */
  uint8_t leaf_port;       /* The number of the leaf's port at the other end of the cable. */
  uint8_t has_verbs;       /* 1 if the host's agent has found `device` in libibverbs. */
  uint8_t drained;         /* 1 if an admin has drained the port's adapter. */
  const char* pci_address; /* For example "0000:3b:00.0". */
  int32_t numa_node;       /* -1 if unknown. */
  uint32_t pkeys;          /* The number of its P_Keys, or 0 if they are unknown. */
} mapc_port;

/* The kind of network that an IP address is on. */
typedef enum mapc_network {
  MAPC_NETWORK_OTHER = 0,       /* Not the fabric. Usually Ethernet. */
  MAPC_NETWORK_FABRIC = 1,      /* IPoIB on this subnet, or in the host's fabric_interfaces. */
  MAPC_NETWORK_OTHER_SUBNET = 2 /* IPoIB on a port that is not in this map. */
} mapc_network;

/* An IP address of a host. */
typedef struct mapc_address {
  const char* interface; /* For example "ib0". */
  const char* text;      /* For example "10.1.0.7" or "fd00::7". */
  uint32_t prefix_length;
  uint32_t network; /* A mapc_network. */
  uint32_t port;    /* The index of the host's port that carries the interface, or MAPC_NONE. */
  uint32_t is_ipv6;
} mapc_address;

/* Fills *host with the host at `index`, which must be below mapc_info.hosts. */
MAPC_API mapc_status mapc_snapshot_host(const mapc_snapshot* snapshot, uint32_t index,
                                        mapc_host* host, size_t size);

/* Fills *port with a port of the host at index `host`. `index` must be below mapc_host.ports. */
MAPC_API mapc_status mapc_snapshot_port(const mapc_snapshot* snapshot, uint32_t host,
                                        uint32_t index, mapc_port* port, size_t size);

/* Fills *address with an IP address of the host at index `host`. `index` must be below
 * mapc_host.addresses. */
MAPC_API mapc_status mapc_snapshot_address(const mapc_snapshot* snapshot, uint32_t host,
                                           uint32_t index, mapc_address* address, size_t size);

/* Stores in *pkey one of a port's P_Keys. `index` must be below mapc_port.pkeys. The top bit of a
 * P_Key is set if the port is a full member of the partition.
 *   MAPC_ERR_UNKNOWN_PORT  no port has that GUID
 *   MAPC_ERR_UNKNOWN_HOST  the port belongs to a switch or an aggregation node
 *   MAPC_ERR_UNKNOWN       the map does not know the port's P_Keys */
MAPC_API mapc_status mapc_snapshot_pkey(const mapc_snapshot* snapshot, uint64_t port_guid,
                                        uint32_t index, uint16_t* pkey);

/* Stores in *host the index of the local host, which is the host whose daemon wrote the map.
 *   MAPC_ERR_UNKNOWN_HOST  the local host has no port in this subnet, or the snapshot is remote */
MAPC_API mapc_status mapc_snapshot_self(const mapc_snapshot* snapshot, uint32_t* host);

/* The mapc_snapshot_find functions use the map's indexes, so their cost does not grow with the
 * fabric. None asks a name server. */

/* Stores in *host the index of the host called `name`, which is "NAME" or "CLUSTER/NAME". ASCII
 * case is ignored. NAME may be:
 *   - the host's name in the node name map, from its agent, or in a node description;
 *   - such a name with a domain added or left out, though not with a different domain;
 *   - one of the host's IP addresses.
 * If several hosts share an alternative name or an address, looking it up finds no host.
 *   MAPC_ERR_UNKNOWN_HOST  no single host has that name, or CLUSTER is another cluster */
MAPC_API mapc_status mapc_snapshot_find_name(const mapc_snapshot* snapshot, const char* name,
                                             uint32_t* host);

/* Finds the port with the GUID port_guid. Stores in *host the index of its host, and in *port the
 * port's index within that host. `port` may be NULL.
 *   MAPC_ERR_UNKNOWN_PORT  no port has that GUID
 *   MAPC_ERR_UNKNOWN_HOST  the port belongs to a switch or an aggregation node */
MAPC_API mapc_status mapc_snapshot_find_guid(const mapc_snapshot* snapshot, uint64_t port_guid,
                                             uint32_t* host, uint32_t* port);

/* Finds a port by any of its 2^lmc LIDs. Results and errors are as for mapc_snapshot_find_guid. */
MAPC_API mapc_status mapc_snapshot_find_lid(const mapc_snapshot* snapshot, uint16_t lid,
                                            uint32_t* host, uint32_t* port);

/* Finds a port by its GID, in network byte order as in ibv_gid.raw. The GID may have this subnet's
 * prefix or the link-local prefix fe80::/64. If the map does not know the subnet's prefix, any
 * prefix is accepted. Results and errors are as for mapc_snapshot_find_guid, and:
 *   MAPC_ERR_UNKNOWN_PORT  the GID has another subnet's prefix */
MAPC_API mapc_status mapc_snapshot_find_gid(const mapc_snapshot* snapshot, const uint8_t gid[16],
                                            uint32_t* host, uint32_t* port);

/* Stores in *host the index of the host that has an IP address, such as "10.1.0.7" or "fd00::7".
 * If the address is on an IPoIB interface of this subnet, *port gets the index of the port that
 * carries the interface. Otherwise *port gets MAPC_NONE. `port` may be NULL.
 *   MAPC_ERR_INVALID       `address` is not a numeric IP address
 *   MAPC_ERR_UNKNOWN_HOST  no host has the address, or several hosts have it */
MAPC_API mapc_status mapc_snapshot_find_address(const mapc_snapshot* snapshot, const char* address,
                                                uint32_t* host, uint32_t* port);

/* ---- Paths ----
 *
 * These functions follow a route through the snapshot's forwarding tables, one switch at a time.
 * They send nothing to the subnet administrator (SA). */

/* Stores in *hops the number of links on the route from port GUID src to the first LID of port GUID
 * dst (0 if they are equal). Either port may be a switch's own port.
 *   MAPC_ERR_UNKNOWN_PORT  src or dst is not in this snapshot
 *   MAPC_ERR_UNREACHABLE   both are known, but one is down or no route joins them
 *   MAPC_ERR_UNREAD_TABLE  the route crosses a switch whose table mapperd could not read */
MAPC_API mapc_status mapc_snapshot_hops(const mapc_snapshot* snapshot, uint64_t src, uint64_t dst,
                                        uint32_t* hops);

#define MAPC_SL_UNKNOWN 255

/* The contents of a path record, in host byte order. */
typedef struct mapc_path {
  uint16_t slid;
  uint16_t dlid;
  uint16_t pkey;                /* 0 if unknown. */
  uint8_t sl;                   /* The service level, or MAPC_SL_UNKNOWN. */
  uint8_t rate;                 /* The slowest link's rate as an ibv_rate, or 0 if unknown. */
  uint32_t mtu;                 /* The smallest MTU on the route, in bytes, or 0 if unknown. */
  uint32_t megabits_per_second; /* The slowest link's data rate, or 0 if unknown. */
  uint32_t hops;                /* The number of links on the route. */
  uint8_t packet_life;          /* The record's PacketLifeTime. Valid only if `exact` is 1. */
  /* 1 if the SA would return the same record. If it is 0, `rate` and `mtu` are what the links can
   * carry, but QoS may allow less: ask the SA before you connect with them. */
  uint8_t exact;
  uint16_t reserved;
} mapc_path;

/* Fills *path with the path from port GUID src to port GUID dst. Both must be ports of hosts.
 *
 * `offset` chooses among the 2^lmc LIDs of dst: pass 0 for the first. The path's dlid is the first
 * LID of dst plus offset. Its slid is the first LID of src plus (offset modulo 2^lmc of src).
 * `pkey` chooses the partition: pass 0 for the partition that the SA would choose.
 *   MAPC_ERR_INVALID       offset is not below 2^lmc of dst
 *   MAPC_ERR_UNKNOWN_PORT  src or dst is not in this snapshot
 *   MAPC_ERR_UNKNOWN_HOST  src or dst belongs to a switch or an aggregation node
 *   MAPC_ERR_UNREACHABLE   src or dst is not Active or has no LID, or no route joins them
 *   MAPC_ERR_UNREAD_TABLE  the route crosses a switch whose table mapperd could not read
 *   MAPC_ERR_PARTITIONED   the ports share no partition, or not the partition of `pkey` */
MAPC_API mapc_status mapc_snapshot_path(const mapc_snapshot* snapshot, uint64_t src, uint64_t dst,
                                        uint32_t offset, uint16_t pkey, mapc_path* path,
                                        size_t size);

/* ---- Locality and rails ---- */

/* Stores in *hops the number of links on the shortest route from any port of host `from` to any
 * port of host `to`. Both are host indexes. The result is 0 if they are the same host, and 2 if
 * they share a leaf.
 *   MAPC_ERR_UNREACHABLE   no route joins the hosts
 *   MAPC_ERR_UNREAD_TABLE  a route crosses a switch whose table mapperd could not read */
MAPC_API mapc_status mapc_snapshot_distance(const mapc_snapshot* snapshot, uint32_t from,
                                            uint32_t to, uint32_t* hops);

/* Where a host is in the fabric. A leaf is a switch with hosts on it. A pod is a group of leaves
 * that the next tier of switches joins. A host with several ports is placed by its first port.
 *
 * Two hosts have the same `leaf` or `pod` number if they share that leaf or pod, so these numbers
 * and `host` can serve as colours for MPI_Comm_split. The numbers follow from the cabling. Faults
 * and reboots do not change them, but new hardware may. */
typedef struct mapc_place {
  uint32_t host;  /* The host's index. */
  uint32_t leaf;  /* MAPC_NONE if the host is not cabled to a switch. */
  uint32_t pod;   /* MAPC_NONE if the host has no leaf, or the fabric is not a tree. */
  uint32_t order; /* Sorting hosts by this key keeps each leaf, and each pod, together. */
  uint32_t state; /* A mapc_host_state. */
} mapc_place;

/* Fills places[i] with the place of the host called names[i], for each i below `count`. The names
 * are as for mapc_snapshot_find_name, and may repeat. `size` is sizeof(mapc_place).
 *
 * An unknown name is not an error: its host, leaf, pod and order are MAPC_NONE, and its state is
 * MAPC_HOST_UNKNOWN. After an error, some of the places may have been filled. */
MAPC_API mapc_status mapc_snapshot_places(const mapc_snapshot* snapshot, const char* const* names,
                                          size_t count, mapc_place* places, size_t size);

/* Finds the port of host `peer` that is on the same rail as the port with the GUID port_guid, and
 * stores its index in *port. Two leaves are on the same rail if hosts are cabled to both through
 * the same device and port number, such as mlx5_1:1. The first of these that exists is chosen:
 *   1. the port port_guid itself, if it belongs to `peer`;
 *   2. the peer's only port in this subnet;
 *   3. the peer's only port on the same leaf;
 *   4. the peer's only port on a leaf of the same rail.
 * Errors:
 *   MAPC_ERR_UNKNOWN_PORT  no port has the GUID port_guid
 *   MAPC_ERR_UNKNOWN_HOST  that port belongs to a switch or an aggregation node
 *   MAPC_ERR_UNKNOWN       none of the four exists */
MAPC_API mapc_status mapc_snapshot_rail_peer(const mapc_snapshot* snapshot, uint64_t port_guid,
                                             uint32_t peer, uint32_t* port);

/* Picks the `count` healthy hosts that are closest to the hosts in `near`, for example to add them
 * to a job. Stores their indexes in picked[0] to picked[count - 1], sorted by mapc_place.order.
 * The hosts are not reserved, so two callers may pick the same hosts. The call allocates memory.
 *
 * `near` and `from` are arrays of host indexes. The call chooses among the hosts in `from`, or
 * among all hosts if `from` is NULL. A host is eligible if it is MAPC_HOST_UP, cabled to a switch
 * and not in `near`. In a fabric that is not a tree, it must also have routes to the near hosts.
 * Unless `available` is NULL, *available gets the number of eligible hosts.
 *
 * The picked hosts have the smallest sum of distances to the near hosts. Near hosts that are down
 * are ignored. In a tree, the distance is 2 on one leaf, 4 within a pod, and otherwise 6. Ties are
 * broken so that as many pairs of the tied hosts as possible share a pod, and then share a leaf.
 *   MAPC_ERR_TOO_FEW       fewer than `count` hosts are eligible; *available is still set
 *   MAPC_ERR_UNREAD_TABLE  a route crosses a switch whose table mapperd could not read
 *   MAPC_ERR_SYSTEM        the process is out of memory */
MAPC_API mapc_status mapc_snapshot_pick(const mapc_snapshot* snapshot, const uint32_t* near,
                                        size_t near_count, const uint32_t* from, size_t from_count,
                                        size_t count, uint32_t* picked, size_t* available);

/* ---- Watching ---- */

/* A watch delivers a snapshot of each new epoch. It may be opened before the daemon first starts,
 * and it keeps working across restarts of the daemon.
 *
 * Threads may share a watch, and each epoch is then delivered to only one of them. After fork, the
 * child may only close the watch. */
typedef struct mapc_watch mapc_watch;

/* Opens a watch on `run_dir`, which is as for mapc_snapshot_open and need not exist yet. The watch
 * starts no thread. It holds three descriptors, all close-on-exec. The caller closes *watch.
 *
 * `seen` is the snapshot that the caller already has, and may be closed afterwards. If the latest
 * epoch differs from that of `seen`, the watch delivers it, even if it was published before this
 * call. If `seen` is NULL, the watch also delivers the first map that it finds.
 *   MAPC_ERR_SYSTEM  the process is out of memory or descriptors */
MAPC_API mapc_status mapc_watch_open(const char* run_dir, const mapc_snapshot* seen,
                                     mapc_watch** watch);

/* Opens a watch on a remote daemon, which need not be running yet. `address` and `credential` are
 * as for mapc_snapshot_open_remote, and `seen` is as for mapc_watch_open. The watch starts threads,
 * which take no signals, and reconnects for as long as it is open. The caller closes *watch.
 *   MAPC_ERR_INVALID     the address is malformed
 *   MAPC_ERR_CREDENTIAL  the credential cannot be read
 *   MAPC_ERR_MODULE      as for mapc_snapshot_open_remote
 *   MAPC_ERR_SYSTEM      the process is out of memory, descriptors or threads */
MAPC_API mapc_status mapc_watch_open_remote(const char* address, const char* credential,
                                            const mapc_snapshot* seen, mapc_watch** watch);

/* Frees a watch. No other thread may be using it. The snapshots that it delivered stay valid. NULL
 * is ignored. */
MAPC_API void mapc_watch_close(mapc_watch* watch);

/* Returns a descriptor for poll, select or epoll, or -1 if `watch` is NULL. The descriptor is the
 * same for the life of the watch. Do not read or close it.
 *
 * The descriptor becomes readable when there is a new epoch or an error, and stays readable until
 * mapc_watch_next is called. A local watch's descriptor also becomes readable when the daemon stops
 * or starts, and once a second while no daemon runs. If there is no new epoch at such a time,
 * mapc_watch_next returns MAPC_ERR_TIMEOUT. */
MAPC_API int mapc_watch_fd(const mapc_watch* watch);

/* Opens the latest map, if it is an epoch that the watch has not delivered yet. Any epochs in
 * between are skipped. The call waits up to timeout_ms for a new epoch: 0 does not wait, and a
 * negative value waits for ever. The caller closes *snapshot.
 *
 * The watch keeps working after any error. If an error repeats, a remote watch reports it only the
 * first time. A remote watch never reports a lost connection.
 *   MAPC_ERR_TIMEOUT     there is no new epoch yet
 *   MAPC_ERR_VERSION     the new map needs a newer libmapclient
 *   MAPC_ERR_CREDENTIAL  the watch is remote, and either side refuses the other's credential
 *   MAPC_ERR_MODULE      the watch is remote, and this process is a child after fork
 *   MAPC_ERR_SYSTEM      a system call or an allocation failed */
MAPC_API mapc_status mapc_watch_next(mapc_watch* watch, int timeout_ms, mapc_snapshot** snapshot);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_H */
