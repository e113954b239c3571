/* The directory of MPI port names, through which jobs of this cluster and its peers find each
 * other.
 *
 * Unlike a look-up in the map, each call asks the local daemon, and may wait for the cluster. None
 * starts a thread. run_dir is as for mapc_snapshot_open. Each may return:
 *   MAPC_ERR_INVALID    a NULL argument, or a name that is not one
 *   MAPC_ERR_NO_DAEMON  the local daemon does not answer, or has no coordinator
 *   MAPC_ERR_SYSTEM */
#ifndef MAPCLIENT_NAMES_H
#define MAPCLIENT_NAMES_H

#include "mapclient.h"

#ifdef __cplusplus
extern "C" {
#endif

/* In bytes, without the final zero. A name is printable ASCII, with no space and no "/". */
#define MAPC_MAX_NAME 128
#define MAPC_MAX_PORT_NAME 1024

/* Other users may look it up, here and on peer clusters. */
#define MAPC_PUBLISH_SHARED 1U

/* Enters `name` for the calling user in this cluster's directory. Once this returns, every node
 * finds it, until it is withdrawn or the calling process ends or calls exec. Each user has names of
 * their own. For each name the library keeps a descriptor open, which a child does not inherit;
 * closing it withdraws the name.

 *   MAPC_ERR_NAME_TAKEN  this user has published it already
 *   MAPC_ERR_LIMIT       the name or the port is too long, or the user or the node has too many */
MAPC_API mapc_status mapc_name_publish(const char* run_dir, const char* name, const char* port,
                                       uint32_t flags);

/* Copies into `port`, which has `size` bytes, what was published as "NAME" in this cluster or as
 * "CLUSTER/NAME". `owner` is the publisher's login name, or NULL for the caller's; another user's
 * entry is found only if it is shared. Waits up to timeout_ms for it to appear, and through any
 * outage meanwhile: 0 asks once, and a negative value waits for ever.
 *   MAPC_ERR_UNKNOWN_NAME     there is none, or it is hidden from the caller
 *   MAPC_ERR_UNKNOWN_CLUSTER  CLUSTER is not among this site's peers
 *   MAPC_ERR_CREDENTIAL       that cluster does not list this one as a peer
 *   MAPC_ERR_REMOTE           it does not answer
 *   MAPC_ERR_LIMIT            `size` is too small */
MAPC_API mapc_status mapc_name_lookup(const char* run_dir, const char* name, const char* owner,
                                      int timeout_ms, char* port, size_t size);

/* Removes an entry that the calling user published on this node.
 *   MAPC_ERR_UNKNOWN_NAME */
MAPC_API mapc_status mapc_name_withdraw(const char* run_dir, const char* name);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_NAMES_H */
