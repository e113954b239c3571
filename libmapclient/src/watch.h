// The interface behind a mapc_watch. watch.cc implements it for a run folder, and remote.cc for a
// remote daemon.
#pragma once

#include "mapclient.h"

struct mapc_watch {
  mapc_watch() = default;
  mapc_watch(const mapc_watch&) = delete;
  mapc_watch& operator=(const mapc_watch&) = delete;
  virtual ~mapc_watch() = default;

  virtual int fd() const = 0;
  // Like mapc_watch_next with a timeout of 0. Any thread may call it.
  virtual mapc_status Take(mapc_snapshot*& snapshot) = 0;
};
