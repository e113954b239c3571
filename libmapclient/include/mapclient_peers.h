/* Peer clusters: their hosts and addresses, and the network that joins two hosts of any clusters.
 *
 * To read a peer, the library asks the local daemon, and fetches all of that cluster's hosts: do it
 * on one rank. No call starts a thread. run_dir is as for mapc_snapshot_open, and a negative
 * timeout_ms stands for 25 s. Such a call may return:
 *   MAPC_ERR_NO_DAEMON        the local daemon does not answer, or has no coordinator
 *   MAPC_ERR_UNKNOWN_CLUSTER  the cluster is not among this site's peers
 *   MAPC_ERR_CREDENTIAL       one of the two refuses the other
 *   MAPC_ERR_REMOTE           it does not answer in time, or has no map
 *   MAPC_ERR_DAMAGED          its answer is malformed
 *   MAPC_ERR_LIMIT            too many requests are open
 *   MAPC_ERR_SYSTEM
 *
 * Handles never change, and threads may share them. Their strings last until they are closed; in
 * those from a peer, every byte that is not printable ASCII is written as \xNN. Structs are filled
 * as mapclient.h says. */
#ifndef MAPCLIENT_PEERS_H
#define MAPCLIENT_PEERS_H

#include "mapclient.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The peers that this site lists ---- */

typedef struct mapc_peer_list mapc_peer_list;

/* Asks no peer. */
MAPC_API mapc_status mapc_peer_list_open(const char* run_dir, int timeout_ms,
                                         mapc_peer_list** list);
MAPC_API void mapc_peer_list_close(mapc_peer_list* list); /* NULL is ignored. */
/* The name of each, and NULL from the last one on. */
MAPC_API const char* mapc_peer_list_name(const mapc_peer_list* list, uint32_t index);

/* ---- A peer's hosts ---- */

/* The hosts of one epoch of a peer's map, with their ports and addresses. A peer shows no switch,
 * cable or route, so of a port only guid, device, lid, state, number, has_verbs and drained are
 * known, and of a host all but its incarnation and the source of its name. */
typedef struct mapc_peer mapc_peer;

MAPC_API mapc_status mapc_peer_open(const char* run_dir, const char* cluster, int timeout_ms,
                                    mapc_peer** peer);
MAPC_API void mapc_peer_close(mapc_peer* peer); /* NULL is ignored. */

/* Each is like the mapc_snapshot function of that name. The info has cluster, epoch and hosts. */
MAPC_API mapc_status mapc_peer_info(const mapc_peer* peer, mapc_info* info, size_t size);
MAPC_API mapc_status mapc_peer_host(const mapc_peer* peer, uint32_t index, mapc_host* host,
                                    size_t size);
MAPC_API mapc_status mapc_peer_port(const mapc_peer* peer, uint32_t host, uint32_t index,
                                    mapc_port* port, size_t size);
MAPC_API mapc_status mapc_peer_address(const mapc_peer* peer, uint32_t host, uint32_t index,
                                       mapc_address* address, size_t size);
/* "NAME" or "CLUSTER/NAME", in any ASCII case. NAME is the host's name in the peer's map, with or
 * without a domain, or an IP address that it alone has.
 *   MAPC_ERR_UNKNOWN_HOST */
MAPC_API mapc_status mapc_peer_find_name(const mapc_peer* peer, const char* name, uint32_t* host);

/* ---- Which network joins two hosts ---- */

typedef enum mapc_reach_kind {
  MAPC_REACH_UNKNOWN = 0, /* The maps cannot tell. */
  MAPC_REACH_NONE = 1,
  MAPC_REACH_SAME_HOST = 2,
  MAPC_REACH_RDMA = 3,  /* They are on one InfiniBand subnet. */
  MAPC_REACH_IP = 4,    /* They have addresses in one IP network. */
  MAPC_REACH_ROUTED = 5 /* Their IP networks are distinct, and need a router. */
} mapc_reach_kind;

/* Why it is MAPC_REACH_UNKNOWN or MAPC_REACH_NONE. */
typedef enum mapc_reach_cause {
  MAPC_CAUSE_NONE = 0,
  MAPC_CAUSE_HOST_DOWN = 1,
  MAPC_CAUSE_NO_AGENT = 2, /* So a host's addresses are unknown. */
  MAPC_CAUSE_OVERLAP = 3,  /* Separate networks use the same addresses. */
  MAPC_CAUSE_NO_ROUTE = 4,
  MAPC_CAUSE_PARTITIONED = 5,
  MAPC_CAUSE_NO_ADDRESS = 6 /* They have no usable addresses of one IP version. */
} mapc_reach_cause;

typedef struct mapc_reach_answer {
  uint32_t kind;  /* A mapc_reach_kind. */
  uint32_t cause; /* A mapc_reach_cause. */
  /* 1 if this cluster's map has working routes both ways. No map shows an Ethernet cable or a
   * router, and nothing is sent to try. */
  uint32_t verified;
  const char* text; /* For people. */
} mapc_reach_answer;

/* What one of the two hosts uses. What it does not, or what is unknown, is "". */
typedef struct mapc_reach_end {
  const char* name;      /* "alpha/node7". */
  const char* devices;   /* "mlx5_0:1,mlx5_1:1". */
  const char* interface; /* "ib0". With RDMA, the best for what goes over TCP. */
  const char* address;   /* "10.1.0.7". */
  const char* network;   /* "10.1.0.0/16". */
} mapc_reach_end;

typedef struct mapc_reach mapc_reach;

/* `from` and `to` are "CLUSTER/NAME", or a bare name of this cluster. `map` is this cluster's
 * snapshot, and may be closed afterwards. For two of its hosts no daemon is asked. That there is
 * no network is an answer, and no error.
 *   MAPC_ERR_UNKNOWN_HOST */
MAPC_API mapc_status mapc_reach_open(const mapc_snapshot* map, const char* run_dir,
                                     const char* from, const char* to, int timeout_ms,
                                     mapc_reach** reach);
MAPC_API void mapc_reach_close(mapc_reach* reach); /* NULL is ignored. */

MAPC_API mapc_status mapc_reach_get(const mapc_reach* reach, mapc_reach_answer* answer,
                                    size_t size);
/* In these, `end` is 0 for `from` and 1 for `to`. */
MAPC_API mapc_status mapc_reach_get_end(const mapc_reach* reach, uint32_t end, mapc_reach_end* used,
                                        size_t size);
/* Each "NAME=VALUE" for the environment of a job on that host, and NULL from the last one on. A
 * value has only letters, digits and "_-.:/,=^". */
MAPC_API const char* mapc_reach_setting(const mapc_reach* reach, uint32_t end, uint32_t index);
/* Each further sentence for people, such as why a better network will not do; then NULL. */
MAPC_API const char* mapc_reach_note(const mapc_reach* reach, uint32_t index);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_PEERS_H */
