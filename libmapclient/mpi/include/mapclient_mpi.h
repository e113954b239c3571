/* libmapclient-mpi lets an MPI job find another job by name, in this cluster or in a peer cluster,
 * and split a communicator by the ranks' places in the fabric.
 *
 * The library is built for one particular MPI. Link with -lmapclient-mpi ahead of that MPI's own
 * library, as mpicc does. pkg-config knows the library as "mapclient-mpi". It looks for the local
 * daemon and its map in $MAPPERD_RUN_DIR, or in /run/mapperd if that is not set. It never prints or
 * exits, although MPI's default error handler aborts the job. */
#ifndef MAPCLIENT_MPI_H
#define MAPCLIENT_MPI_H

#include <mpi.h>

#include "mapclient.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Names ----
 *
 * The library replaces MPI_Publish_name, MPI_Lookup_name and MPI_Unpublish_name. The replacements
 * use mapperd's directory, and follow the rules in mapclient_names.h. Looking up "CLUSTER/NAME"
 * searches the directory of a peer cluster.
 *
 * An error goes to the error handler of MPI_COMM_SELF. If that handler is MPI_ERRORS_ARE_FATAL, the
 * error goes to the handler of MPI_COMM_WORLD instead. MPI_Error_string gives the cause, and
 * MPI_Error_class gives one of:
 *   MPI_ERR_NAME        a look-up found no name that the caller may see, or CLUSTER is not a peer
 *   MPI_ERR_SERVICE     the name to publish is already published, is too long or exceeds a quota;
 *                       or the name to unpublish is not published
 *   MPI_ERR_PORT        the port that was found is longer than this MPI's MPI_MAX_PORT_NAME
 *   MPI_ERR_ARG         an argument is NULL, or a name is malformed
 *   MPI_ERR_INFO_VALUE  one of the info keys below has an invalid value
 *   MPI_ERR_OTHER       the daemon or the peer does not answer, or the peer refuses this cluster */

/* An info key for MPI_Lookup_name: the number of seconds to wait for the name to be published, or
 * "forever". The default is 0. */
#define MAPC_INFO_WAIT "mapperd_wait"
/* An info key for MPI_Lookup_name: the login name of the user who published the name. The default
 * is the calling user. */
#define MAPC_INFO_OWNER "mapperd_owner"
/* An info key for MPI_Publish_name: "true" lets other users look the name up. The default is
 * "false". */
#define MAPC_INFO_SHARED "mapperd_shared"

/* ---- Locality ---- */

/* What the ranks of a group have in common. mapc_place in mapclient.h defines leaves and pods. */
typedef enum mapc_mpi_level {
  MAPC_MPI_HOST = 0,
  MAPC_MPI_LEAF = 1,
  MAPC_MPI_POD = 2,
  MAPC_MPI_CLUSTER = 3
} mapc_mpi_level;

/* Splits `comm` like MPI_Comm_split_type. *group gets a new communicator of the ranks that share
 * the caller's host, leaf, pod or cluster, ordered by `key`. The caller frees it with
 * MPI_Comm_free. The call is collective, and every rank must pass the same `level`. Ranks of
 * different clusters are never grouped together, even if their hosts or leaves have the same names.
 *
 * A rank whose place is unknown gets MPI_COMM_NULL, and the call still succeeds. That happens if:
 *   - the rank has no readable map;
 *   - the level is not MAPC_MPI_CLUSTER, and the rank's host has no port in the map;
 *   - the level is MAPC_MPI_POD, and the fabric has no pods.
 *
 * If the ranks of a cluster see different epochs, the latest epoch decides. The call costs one
 * MPI_Comm_split, and about four more collectives for each cluster. In those, a rank sends little
 * more than its epoch and its port GUID.
 *
 * Returns MPI_SUCCESS or an MPI error code. An error goes to the error handler of `comm`.
 *   MPI_ERR_COMM  `comm` is MPI_COMM_NULL, or an intercommunicator (merge it first)
 *   MPI_ERR_ARG   `level` is unknown, or `group` is NULL */
MAPC_API int mapc_mpi_split(MPI_Comm comm, mapc_mpi_level level, int key, MPI_Comm* group);

/* Copies the full name of the local host, "CLUSTER/HOST", with a terminating zero into `name`,
 * which has `size` bytes. It opens the local map and makes no MPI call, so any thread may call it,
 * even before MPI_Init. It may return the errors of mapc_snapshot_open, and:
 *   MAPC_ERR_UNKNOWN_HOST  this host has no port in the map
 *   MAPC_ERR_LIMIT         `size` is too small */
MAPC_API mapc_status mapc_mpi_full_name(char* name, size_t size);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_MPI_H */
