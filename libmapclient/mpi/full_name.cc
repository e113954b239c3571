#include <cstdio>
#include <cstring>
#include <memory>

#include "mapclient_mpi.h"

mapc_status mapc_mpi_full_name(char* name, size_t size) {
  if (name == nullptr) return MAPC_ERR_INVALID;
  mapc_snapshot* map = nullptr;
  mapc_status status = mapc_snapshot_open(nullptr, &map);
  const std::unique_ptr<mapc_snapshot, void (*)(mapc_snapshot*)> closer(map, mapc_snapshot_close);
  mapc_info info{};
  mapc_host host{};
  uint32_t self = MAPC_NONE;
  if (status == MAPC_OK) status = mapc_snapshot_info(map, &info, sizeof info);
  if (status == MAPC_OK) status = mapc_snapshot_self(map, &self);
  if (status == MAPC_OK) status = mapc_snapshot_host(map, self, &host, sizeof host);
  if (status != MAPC_OK) return status;
  if (std::strlen(info.cluster) + 1 + std::strlen(host.name) >= size) return MAPC_ERR_LIMIT;
  std::snprintf(name, size, "%s/%s", info.cluster, host.name);
  return MAPC_OK;
}
