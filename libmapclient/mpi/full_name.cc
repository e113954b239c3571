// Implements mapc_mpi_full_name.
#include <cstdio>
#include <cstring>

#include "libmapclient/mpi/own_map.h"
#include "mapclient_mpi.h"

mapc_status mapc_mpi_full_name(char* name, size_t size) {
  if (!name) return MAPC_ERR_INVALID;
  const mapclient::OwnMap own;
  if (own.status != MAPC_OK) return own.status;
  if (std::strlen(own.info.cluster) + 1 + std::strlen(own.host.name) >= size) return MAPC_ERR_LIMIT;
  std::snprintf(name, size, "%s/%s", own.info.cluster, own.host.name);
  return MAPC_OK;
}
