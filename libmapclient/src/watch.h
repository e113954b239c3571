// What lies behind a mapc_watch, of a run folder or of a remote daemon.
#pragma once

#include "mapclient.h"

struct mapc_watch {
  mapc_watch() = default;
  mapc_watch(const mapc_watch&) = delete;
  mapc_watch& operator=(const mapc_watch&) = delete;
  virtual ~mapc_watch() = default;

  virtual int fd() const = 0;
  // As mapc_watch_next with no wait. Any thread may call it.
  virtual mapc_status Take(mapc_snapshot*& snapshot) = 0;
};
