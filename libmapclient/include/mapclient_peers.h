/* Peer clusters: their hosts and addresses, and the network that joins any two hosts. A peer is
 * another cluster that this cluster's mapperd is configured to talk to. Link with -lmapclient.
 *
 * The functions that open a handle send requests to the local daemon, and block. To answer any
 * question about a peer, they fetch all of that peer's hosts, so call them on one rank only. None
 * starts a thread. `run_dir` is as for mapc_snapshot_open. timeout_ms limits the whole call, and a
 * negative value means 25 s. The caller closes the handle. These functions may return:
 *   MAPC_ERR_NO_DAEMON        the local daemon does not answer, or has no coordinator
 *   MAPC_ERR_UNKNOWN_CLUSTER  the named cluster is not one of this cluster's peers
 *   MAPC_ERR_CREDENTIAL       the peer refuses this cluster, or this cluster refuses the peer
 *   MAPC_ERR_REMOTE           the peer does not answer in time, or has no map
 *   MAPC_ERR_DAMAGED          the peer's answer is malformed
 *   MAPC_ERR_LIMIT            the daemons have too many requests in progress
 *   MAPC_ERR_SYSTEM           a system call or an allocation failed; errno has the cause
 *
 * All other functions only read a handle, and never block. A handle never changes, and threads may
 * share it. Its strings are valid until it is closed. In a string that comes from a peer, every
 * byte that is not printable ASCII is written as \xNN. The rules of mapclient.h for outputs, `size`
 * and MAPC_ERR_INVALID hold here too. */
#ifndef MAPCLIENT_PEERS_H
#define MAPCLIENT_PEERS_H

#include "mapclient.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The list of peers ---- */

typedef struct mapc_peer_list mapc_peer_list;

/* Fetches the names of this cluster's peers. It does not contact the peers themselves. */
MAPC_API mapc_status mapc_peer_list_open(const char* run_dir, int timeout_ms,
                                         mapc_peer_list** list);
/* Frees the list and its strings. NULL is ignored. */
MAPC_API void mapc_peer_list_close(mapc_peer_list* list);
/* Returns the name of the peer at `index`, or NULL if index is past the end. */
MAPC_API const char* mapc_peer_list_name(const mapc_peer_list* list, uint32_t index);

/* ---- A peer's hosts ---- */

/* The hosts in one epoch of a peer's map, with their ports and IP addresses. A peer does not reveal
 * its switches, cables or routes. */
typedef struct mapc_peer mapc_peer;

/* Fetches all the hosts of the peer called `cluster`. */
MAPC_API mapc_status mapc_peer_open(const char* run_dir, const char* cluster, int timeout_ms,
                                    mapc_peer** peer);
/* Frees the handle and its strings. NULL is ignored. */
MAPC_API void mapc_peer_close(mapc_peer* peer);

/* Like mapc_snapshot_info, but only cluster, epoch and hosts are known. The other fields are 0. */
MAPC_API mapc_status mapc_peer_info(const mapc_peer* peer, mapc_info* info, size_t size);
/* Like mapc_snapshot_host, but incarnation and name_source are unknown, and are 0. */
MAPC_API mapc_status mapc_peer_host(const mapc_peer* peer, uint32_t index, mapc_host* host,
                                    size_t size);
/* Like mapc_snapshot_port, but only guid, device, lid, state, number, has_verbs and drained are
 * known. */
MAPC_API mapc_status mapc_peer_port(const mapc_peer* peer, uint32_t host, uint32_t index,
                                    mapc_port* port, size_t size);
/* Like mapc_snapshot_address. */
MAPC_API mapc_status mapc_peer_address(const mapc_peer* peer, uint32_t host, uint32_t index,
                                       mapc_address* address, size_t size);

/* Stores in *host the index of the host called `name`, which is "NAME" or "CLUSTER/NAME". ASCII
 * case is ignored. NAME is the host's name in the peer's map, with or without a domain, or an IP
 * address that only this host has.
 *   MAPC_ERR_UNKNOWN_HOST  no single host of the peer has that name */
MAPC_API mapc_status mapc_peer_find_name(const mapc_peer* peer, const char* name, uint32_t* host);

/* ---- Which network joins two hosts ---- */

typedef enum mapc_reach_kind {
  MAPC_REACH_UNKNOWN = 0,   /* The maps lack the information to answer. */
  MAPC_REACH_NONE = 1,      /* No network joins the hosts. */
  MAPC_REACH_SAME_HOST = 2, /* Both names refer to the same host. */
  MAPC_REACH_RDMA = 3,      /* The hosts are on one InfiniBand subnet. */
  MAPC_REACH_IP = 4,        /* The hosts have addresses in one IP network. */
  MAPC_REACH_ROUTED = 5     /* The hosts are in different IP networks, and need a router. */
} mapc_reach_kind;

/* The reason for MAPC_REACH_UNKNOWN or MAPC_REACH_NONE. */
typedef enum mapc_reach_cause {
  MAPC_CAUSE_NONE = 0,        /* The kind is neither of those two. */
  MAPC_CAUSE_HOST_DOWN = 1,   /* All the links of one host are down. */
  MAPC_CAUSE_NO_AGENT = 2,    /* One host runs no mapperd, so its addresses are unknown. */
  MAPC_CAUSE_OVERLAP = 3,     /* The hosts are on separate networks that use the same addresses. */
  MAPC_CAUSE_NO_ROUTE = 4,    /* The hosts share a fabric, but no route joins them. */
  MAPC_CAUSE_PARTITIONED = 5, /* The hosts share a fabric, but no partition. */
  MAPC_CAUSE_NO_ADDRESS = 6   /* The hosts have no usable addresses of the same IP version. */
} mapc_reach_cause;

typedef struct mapc_reach_answer {
  uint32_t kind;  /* A mapc_reach_kind. */
  uint32_t cause; /* A mapc_reach_cause. */
  /* 1 if this cluster's map has working routes in both directions, or both are the same host. No
   * map shows Ethernet cables or routers, and the library sends no test traffic, so an answer that
   * depends on them is never verified. */
  uint32_t verified;
  const char* text; /* The answer as a sentence for people. */
} mapc_reach_answer;

/* What one of the two hosts should use. A field that is unused or unknown is "". */
typedef struct mapc_reach_end {
  const char* name;    /* The host's full name, such as "alpha/node7". */
  const char* devices; /* Its verbs devices and ports, such as "mlx5_0:1,mlx5_1:1". */
  /* Its IP interface, such as "ib0". With MAPC_REACH_RDMA, this is the best interface for any
   * traffic that still goes over TCP. */
  const char* interface;
  const char* address; /* That interface's address, such as "10.1.0.7". */
  const char* network; /* That address's network, such as "10.1.0.0/16". */
} mapc_reach_end;

/* The answer for one pair of hosts. */
typedef struct mapc_reach mapc_reach;

/* Works out the best network between the hosts `from` and `to`. Each is "CLUSTER/NAME", or "NAME"
 * for a host of this cluster. `map` is a snapshot of this cluster, and may be closed afterwards. If
 * both hosts are in this cluster, no request is sent and no daemon is needed.
 *
 * If no network joins the hosts, the call still succeeds, and the kind is MAPC_REACH_NONE.
 *   MAPC_ERR_UNKNOWN_HOST  a host is not in its cluster's map */
MAPC_API mapc_status mapc_reach_open(const mapc_snapshot* map, const char* run_dir,
                                     const char* from, const char* to, int timeout_ms,
                                     mapc_reach** reach);
/* Like mapc_reach_open, but after an error it also writes a detailed reason for people to
 * `cause`, such as which of a peer's daemons refused and why. The text is truncated to fit
 * cause_size bytes, including its terminating zero. It is not escaped, so it may contain any
 * other byte. `cause` may be NULL if cause_size is 0. New in version 1.2 of the library. */
MAPC_API mapc_status mapc_reach_open_with_cause(const mapc_snapshot* map, const char* run_dir,
                                                const char* from, const char* to, int timeout_ms,
                                                mapc_reach** reach, char* cause, size_t cause_size);
/* Frees the handle and its strings. NULL is ignored. */
MAPC_API void mapc_reach_close(mapc_reach* reach);

/* Fills *answer with the kind of network that was found. */
MAPC_API mapc_status mapc_reach_get(const mapc_reach* reach, mapc_reach_answer* answer,
                                    size_t size);
/* Fills *used with what one host should use. `end` is 0 for `from` and 1 for `to`. */
MAPC_API mapc_status mapc_reach_get_end(const mapc_reach* reach, uint32_t end, mapc_reach_end* used,
                                        size_t size);
/* Returns an environment variable, as "NAME=VALUE", that a job on one host needs in order to use
 * the network. `end` is 0 for `from` and 1 for `to`. Returns NULL if `index` is past the last
 * variable. A value consists only of letters, digits and the characters "_-.:/,=^". */
MAPC_API const char* mapc_reach_setting(const mapc_reach* reach, uint32_t end, uint32_t index);
/* Returns a further sentence for people, such as the reason why RDMA cannot be used. Returns NULL
 * if `index` is past the last note. */
MAPC_API const char* mapc_reach_note(const mapc_reach* reach, uint32_t index);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_PEERS_H */
