/* The directory of MPI port names. One job publishes a port under a name, and another job looks the
 * name up, in the same cluster or from a peer cluster. Link with -lmapclient; no MPI is needed.
 * A port here is a string such as MPI_Open_port returns, and not a port of an adapter.
 *
 * Unlike a look-up in the map, each call sends a request to the local daemon and blocks until the
 * cluster's coordinator has answered. Any thread may make these calls, and none starts a thread.
 * `run_dir` is as for mapc_snapshot_open. Every call may return:
 *   MAPC_ERR_INVALID    a pointer is NULL, or a name is malformed
 *   MAPC_ERR_NO_DAEMON  the local daemon does not answer in time, or has no coordinator
 *   MAPC_ERR_SYSTEM     a system call or an allocation failed; errno has the cause */
#ifndef MAPCLIENT_NAMES_H
#define MAPCLIENT_NAMES_H

#include "mapclient.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The longest name and the longest port, in bytes, not counting the terminating zero. A name
 * consists of printable ASCII characters other than space and "/". */
#define MAPC_MAX_NAME 128
#define MAPC_MAX_PORT_NAME 1024

/* A flag for mapc_name_publish: other users may look the name up, here and from peer clusters. */
#define MAPC_PUBLISH_SHARED 1U

/* Publishes `port` under `name` in this cluster's directory. Each user has a separate set of names.
 * `flags` is 0 or MAPC_PUBLISH_SHARED. The call waits up to 25 s. Once it has returned MAPC_OK, a
 * look-up on any node finds the name.
 *
 * The name stays until it is withdrawn, or until the calling process exits or calls exec. To detect
 * that, the library keeps one descriptor open for each name. A child does not inherit the
 * descriptor. If the program closes the descriptor, the name is withdrawn.
 *   MAPC_ERR_INVALID     `flags` has an unknown bit
 *   MAPC_ERR_NAME_TAKEN  this user has already published the name
 *   MAPC_ERR_LIMIT       the name or port is too long, or the user or node has too many names */
MAPC_API mapc_status mapc_name_publish(const char* run_dir, const char* name, const char* port,
                                       uint32_t flags);

/* Looks up `name`, and copies its port with a terminating zero into `port`, which has `size` bytes.
 * MAPC_MAX_PORT_NAME + 1 bytes are always enough. `name` is "NAME" for this cluster's directory, or
 * "CLUSTER/NAME" for that of a given cluster.
 *
 * `owner` is the login name of the user who published the name, or NULL for the calling user.
 * Another user's name is found only if it was published with MAPC_PUBLISH_SHARED.
 *
 * The call retries for up to timeout_ms while the name is missing, or while a daemon or the peer is
 * down. 0 makes one attempt, and a negative value retries for ever. One attempt can take up to
 * 10 s, so the call can return that much later than timeout_ms.
 *   MAPC_ERR_UNKNOWN_NAME     the name is not published, or is not shared with the caller
 *   MAPC_ERR_UNKNOWN_CLUSTER  CLUSTER is neither this cluster nor one of its peers
 *   MAPC_ERR_CREDENTIAL       CLUSTER does not list this cluster as a peer
 *   MAPC_ERR_REMOTE           CLUSTER does not answer
 *   MAPC_ERR_LIMIT            `size` is too small for the port */
MAPC_API mapc_status mapc_name_lookup(const char* run_dir, const char* name, const char* owner,
                                      int timeout_ms, char* port, size_t size);

/* Withdraws a name that the calling user published on this node, from any process. The call waits
 * up to 25 s.
 *   MAPC_ERR_UNKNOWN_NAME  the user has no such name on this node */
MAPC_API mapc_status mapc_name_withdraw(const char* run_dir, const char* name);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_NAMES_H */
