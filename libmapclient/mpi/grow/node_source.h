// Obtains the nodes for a request, from a scheduler or from the user's list of hosts. Only rank 0
// of the parent has a NodeSource.
#pragma once

#include <memory>

#include "libmapclient/mpi/grow/grow_request.h"

namespace mapclient::grow {

// How the parent's ranks must connect to the companion.
struct JoinPlan {
  // The command for MPI_Comm_spawn. If it is empty, the companion is already running and about to
  // call MPI_Comm_connect, and the other fields are unused.
  Words spawn_command;
  int ranks = 0;
  std::string hosts;  // The value of MPI's info key "host".
};

// The destructor withdraws the request, or ends a companion that has not been released.
class NodeSource {
 public:
  virtual ~NodeSource() = default;

  // Never blocks. Throws if the nodes will never be ready, and must not be called after that.
  virtual bool IsReady() = 0;
  // Call it once IsReady() is true. `port` is an open MPI port, on which the parent can accept.
  virtual JoinPlan BeginJoin(const std::string& port) = 0;
  virtual void Release() {}
};

std::unique_ptr<NodeSource> MakeSchedulerSource(GrowRequest request);
std::unique_ptr<NodeSource> MakeHostListSource(GrowRequest request);

}  // namespace mapclient::grow
