/* The environment variables that put a job on the fabric, on this host: for Open MPI, and for UCX,
 * libfabric and NCCL, which carry the data of MPICH and others. Link with -lmapclient.
 *
 * Call it on each host, as late as can be before the job's program starts, and apply the changes:
 *
 *   mapc_settings* settings;
 *   if (mapc_settings_open(NULL, environment, &settings) == MAPC_OK) {
 *     const char* name;
 *     for (uint32_t i = 0; (name = mapc_settings_name(settings, i)) != NULL; ++i) {
 *       const char* value = mapc_settings_value(settings, i);
 *       if (value) setenv(name, value, 1); else unsetenv(name);
 *     }
 *     mapc_settings_close(settings);
 *   }
 *
 * What the user has set stays as it is, in the environment or in a runtime's own files, and nothing
 * is set that conflicts with it. One of the changes is to OMPI_MAPPERD_SET, which records the
 * others. It travels with them, so a later call, on any host, tells them from the user's and
 * replaces or removes them. Every variable that Open MPI forwards by itself holds on any host of
 * the same IP networks, whatever its devices are called. */
#ifndef MAPCLIENT_SETTINGS_H
#define MAPCLIENT_SETTINGS_H

#include "mapclient.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Names of variables, between commas, that count as the user's though they are not set here; or
 * "all". Open MPI forwards only what begins with OMPI_, so a launcher puts here the names that
 * mapc_settings_kept gives it, and the other hosts then keep their hands off too. */
#define MAPC_KEEP_VARIABLE "OMPI_MAPPERD_KEEP"

/* One of the changes: this host's IPv4 networks on the fabric. An Open MPI job hangs if its hosts
 * disagree on the networks for TCP, so a host with no map follows this one, where it is on them. */
#define MAPC_NETWORKS_VARIABLE "OMPI_MAPPERD_NETWORKS"

/* It never changes, and threads may share it. Its strings last until it is closed. */
typedef struct mapc_settings mapc_settings;

/* Works out the changes to `environment`, a list of "NAME=VALUE" that ends with NULL; NULL means
 * that of this process. It reads the maps of all the subnets that mapc_subnets_open finds for
 * run_dir, and needs no running daemon. A map that is missing or damaged is no error: the changes
 * then only remove what was set on another host, and follow MAPC_NETWORKS_VARIABLE.
 *   MAPC_ERR_SYSTEM */
MAPC_API mapc_status mapc_settings_open(const char* run_dir, const char* const* environment,
                                        mapc_settings** settings);
MAPC_API void mapc_settings_close(mapc_settings* settings); /* NULL is ignored. */

/* The variable of each change, and NULL from the last one on. */
MAPC_API const char* mapc_settings_name(const mapc_settings* settings, uint32_t index);
/* Its new value, or NULL if it is to be removed. */
MAPC_API const char* mapc_settings_value(const mapc_settings* settings, uint32_t index);
/* Each variable that is left to the user, and NULL from the last one on. */
MAPC_API const char* mapc_settings_kept(const mapc_settings* settings, uint32_t index);

typedef enum mapc_transport {
  MAPC_TRANSPORT_NONE = 0, /* No device is chosen. */
  MAPC_TRANSPORT_IP = 1,   /* There is no Active verbs device, so TCP over the fabric. */
  MAPC_TRANSPORT_VERBS = 2
} mapc_transport;

MAPC_API mapc_transport mapc_settings_transport(const mapc_settings* settings);
/* For people: "RDMA on mlx5_0:1", "TCP on ib0", or why none is chosen. Never NULL. */
MAPC_API const char* mapc_settings_text(const mapc_settings* settings);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_SETTINGS_H */
