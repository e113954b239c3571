/* libmapclient-mpi: what an MPI job needs to meet another, in this cluster or in a peer.
 *
 * It is built for one MPI. Link with -lmapclient-mpi ahead of that MPI's own library, as mpicc
 * does; pkg-config knows it as "mapclient-mpi". It finds the local daemon and its map in
 * $MAPPERD_RUN_DIR, or else /run/mapperd, and never prints or exits. */
#ifndef MAPCLIENT_MPI_H
#define MAPCLIENT_MPI_H

#include <mpi.h>

#include "mapclient.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Names ----
 *
 * The library replaces MPI_Publish_name, MPI_Lookup_name and MPI_Unpublish_name with calls to the
 * directory of mapclient_names.h, whose rules hold. "CLUSTER/NAME" looks in a peer's directory.
 *
 * An error goes to the handler of MPI_COMM_SELF or, while that is MPI_ERRORS_ARE_FATAL, to that of
 * MPI_COMM_WORLD. MPI_Error_string gives its cause, and MPI_Error_class one of:
 *   MPI_ERR_NAME        a look-up found nothing for the caller, or no such peer
 *   MPI_ERR_SERVICE     the name is published already, or is not there to unpublish, or the
 *                       directory has no room for it
 *   MPI_ERR_PORT        the port that was found is too long for this MPI
 *   MPI_ERR_ARG         a NULL argument, or a name that is not one
 *   MPI_ERR_INFO_VALUE  one of the keys below has a wrong value
 *   MPI_ERR_OTHER       the daemon or the peer does not answer, or the peer refuses */

/* For a look-up: how many seconds to wait for the name, or "forever". Without it, 0. */
#define MAPC_INFO_WAIT "mapperd_wait"
/* For a look-up: the publisher's login name. Without it, the caller's. */
#define MAPC_INFO_OWNER "mapperd_owner"
/* For publishing: "true" lets other users look it up. Without it, "false". */
#define MAPC_INFO_SHARED "mapperd_shared"

/* ---- Locality ---- */

typedef enum mapc_mpi_level {
  MAPC_MPI_HOST = 0,
  MAPC_MPI_LEAF = 1, /* Leaves and pods are as in mapc_place. */
  MAPC_MPI_POD = 2,
  MAPC_MPI_CLUSTER = 3
} mapc_mpi_level;

/* Like MPI_Comm_split_type: *group gets the ranks of `comm` that share the caller's host, leaf, pod
 * or cluster, ordered by `key`. It is collective, with the same level on all ranks. Hosts and
 * leaves of different clusters stay apart, whatever their names.
 *
 * A rank whose place is unknown gets MPI_COMM_NULL, and that is no error: it has no readable map,
 * or no port in it (which does not matter for the cluster), or the fabric has no pods.
 *
 * Where ranks hold different epochs, the latest decides. Besides one MPI_Comm_split, it costs four
 * collectives for each cluster, with at most 8 bytes from each rank. Errors go to the handler of
 * `comm`.
 *   MPI_ERR_COMM  it is MPI_COMM_NULL, or an intercommunicator: merge that first
 *   MPI_ERR_ARG */
MAPC_API int mapc_mpi_split(MPI_Comm comm, mapc_mpi_level level, int key, MPI_Comm* group);

/* Copies "CLUSTER/HOST" of the caller into `name`, which has `size` bytes. It makes no MPI call.
 *   MAPC_ERR_NO_MAP, MAPC_ERR_VERSION, MAPC_ERR_SYSTEM
 *   MAPC_ERR_UNKNOWN_HOST  this host has no port in the map
 *   MAPC_ERR_LIMIT         `size` is too small */
MAPC_API mapc_status mapc_mpi_full_name(char* name, size_t size);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_MPI_H */
