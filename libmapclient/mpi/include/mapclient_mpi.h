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

/* Copies "CLUSTER/HOST" of the caller into `name`, which has `size` bytes. It makes no MPI call.
 *   MAPC_ERR_NO_MAP, MAPC_ERR_VERSION, MAPC_ERR_SYSTEM
 *   MAPC_ERR_UNKNOWN_HOST  this host has no port in the map
 *   MAPC_ERR_LIMIT         `size` is too small */
MAPC_API mapc_status mapc_mpi_full_name(char* name, size_t size);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_MPI_H */
