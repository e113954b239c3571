// Where a request's nodes come from, as rank 0 of the parent sees it. Destroying one withdraws the
// request, or ends a companion that has not been released.
#pragma once

#include <memory>

#include "libmapclient/mpi/grow/order.h"

namespace mapclient::grow {

// How the parent's ranks are to reach the companion.
struct Meeting {
  Words spawn;  // A command for MPI_Comm_spawn. If empty, the companion is about to connect.
  int ranks = 0;
  std::string hosts;  // MPI's info key "host".
};

class Source {
 public:
  virtual ~Source() = default;

  // Never blocks. Throws if it never will be, and may not be called after that.
  virtual bool IsReady() = 0;
  // Once it is ready. `port` is an open one of MPI.
  virtual Meeting Summon(const std::string& port) = 0;
  virtual void Release() {}
};

std::unique_ptr<Source> AskScheduler(Order order);
std::unique_ptr<Source> WatchHosts(Order order);

}  // namespace mapclient::grow
