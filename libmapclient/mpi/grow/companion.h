// The companion's way to its parent.
#pragma once

#include "libmapclient/mpi/grow/collective.h"

namespace mapclient::grow {

// For MPI_Comm_accept and MPI_Comm_connect, when each side has just heard from the other.
inline constexpr char kConnectSeconds[] = "30";

// Waits until the parent joins, and returns the intercommunicator. `parent` is the value of
// kParentVariable. Under a scheduler, the job is from then on cancelled when the parent goes.
MPI_Comm ReachParent(const Team& world, const std::string& parent);

}  // namespace mapclient::grow
