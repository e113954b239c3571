// The companion's side of joining its parent.
#pragma once

#include "libmapclient/mpi/grow/collective.h"

namespace mapclient::grow {

// The timeout of MPI_Comm_accept and MPI_Comm_connect. It can be short, since each side has just
// heard from the other.
inline constexpr char kConnectSeconds[] = "30";

// Waits until the parent joins, and returns the intercommunicator. `parent` is the value of
// kParentVariable. Under a scheduler, it also starts a thread that cancels the companion's job once
// the parent has gone.
MPI_Comm ConnectToParent(const Communicator& world, const std::string& parent);

}  // namespace mapclient::grow
