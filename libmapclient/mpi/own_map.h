// The local map, and the calling process's place in it.
#pragma once

#include <memory>

#include "mapclient.h"

namespace mapclient {

// Never throws. Whatever cannot be read keeps its default, and `status` gives the reason.
struct OwnMap {
  OwnMap() {
    mapc_snapshot* opened = nullptr;
    status = mapc_snapshot_open(nullptr, &opened);
    snapshot.reset(opened);
    if (status == MAPC_OK) status = mapc_snapshot_info(opened, &info, sizeof info);
    if (status == MAPC_OK) status = mapc_snapshot_self(opened, &self);
    if (status == MAPC_OK) status = mapc_snapshot_host(opened, self, &host, sizeof host);
    if (status == MAPC_OK) status = mapc_snapshot_port(opened, self, 0, &port, sizeof port);
  }

  std::unique_ptr<mapc_snapshot, void (*)(mapc_snapshot*)> snapshot{nullptr, mapc_snapshot_close};
  mapc_status status = MAPC_OK;
  mapc_info info{};
  std::uint32_t self = MAPC_NONE;  // The index of `host`.
  mapc_host host{};
  mapc_port port{};  // The host's first port.
};

}  // namespace mapclient
