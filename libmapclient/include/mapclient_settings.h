/* Works out the environment variables that make a job use this host's InfiniBand devices. They
 * cover Open MPI, and also UCX, libfabric and NCCL, which carry the data of MPICH and other
 * runtimes. Link with -lmapclient.
 *
 * A launcher does this on each host, as late as possible before the job's program starts:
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
 * The user's choices win. The library never overrides what the user has set, in the environment or
 * in a runtime's configuration files, and it sets nothing that would conflict with those settings.
 *
 * The library records the variables that it sets in one more variable, OMPI_MAPPERD_SET. If the
 * environment is then copied to another host, a call on that host uses the record to tell the
 * library's variables from the user's, and replaces or removes the library's.
 *
 * Open MPI forwards variables that begin with OMPI_ to other hosts. For those variables, the
 * library chooses values that are also right on any other host of the same IP networks, even if
 * that host's devices have other names. */
#ifndef MAPCLIENT_SETTINGS_H
#define MAPCLIENT_SETTINGS_H

#include "mapclient.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An input: a comma-separated list of variables that the library must leave to the user, even if
 * they are not set on this host. The value "all" stands for every variable.
 *
 * Open MPI does not forward a user's UCX_NET_DEVICES, for example, so other hosts cannot see that
 * the user set it. A launcher therefore lists here the names from mapc_settings_kept. */
#define MAPC_KEEP_VARIABLE "OMPI_MAPPERD_KEEP"

/* An output and an input: the IPv4 networks that this host has on the fabric. An Open MPI job hangs
 * if its hosts disagree about the networks for TCP. So a host that has no map reads this variable,
 * as forwarded from another host, and uses each listed network on which it has an address. */
#define MAPC_NETWORKS_VARIABLE "OMPI_MAPPERD_NETWORKS"

/* A list of changes to an environment. It never changes, and threads may share it. Its strings are
 * valid until it is closed. */
typedef struct mapc_settings mapc_settings;

/* Works out the changes to `environment`, but does not apply them. `environment` is a
 * NULL-terminated array of "NAME=VALUE", or NULL for this process's environment. The caller closes
 * *settings.
 *
 * The call reads the runtimes' configuration files, and the maps of all the subnets that
 * mapc_subnets_open finds for `run_dir`. It needs no running daemon.
 *
 * A missing or damaged map is not an error. The changes then only remove what the library set on
 * another host, and apply MAPC_NETWORKS_VARIABLE.
 *   MAPC_ERR_INVALID  `settings` is NULL
 *   MAPC_ERR_SYSTEM   a system call or an allocation failed; errno has the cause */
MAPC_API mapc_status mapc_settings_open(const char* run_dir, const char* const* environment,
                                        mapc_settings** settings);
/* Frees the list and its strings. NULL is ignored. */
MAPC_API void mapc_settings_close(mapc_settings* settings);

/* Returns the name of the variable in the change at `index`, or NULL if index is past the end. */
MAPC_API const char* mapc_settings_name(const mapc_settings* settings, uint32_t index);
/* Returns the new value in the change at `index`, or NULL if the variable is to be removed. */
MAPC_API const char* mapc_settings_value(const mapc_settings* settings, uint32_t index);
/* Returns the name of a variable that the library has left to the user, or NULL if `index` is past
 * the last such variable. This list is separate from the list of changes. */
MAPC_API const char* mapc_settings_kept(const mapc_settings* settings, uint32_t index);

typedef enum mapc_transport {
  MAPC_TRANSPORT_NONE = 0, /* No device was chosen. */
  MAPC_TRANSPORT_IP = 1,   /* TCP over the fabric, because no verbs device is Active. */
  MAPC_TRANSPORT_VERBS = 2 /* RDMA. */
} mapc_transport;

/* Returns how this host can use the fabric. */
MAPC_API mapc_transport mapc_settings_transport(const mapc_settings* settings);
/* Returns the choice as text for people, such as "RDMA on mlx5_0:1" or "TCP on ib0", or the reason
 * why no device was chosen. Never NULL. */
MAPC_API const char* mapc_settings_text(const mapc_settings* settings);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_SETTINGS_H */
