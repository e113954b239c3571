// Reports errors as MPI's own functions do.
#pragma once

#include <mpi.h>

namespace mapclient {

// Calls the error handler of `comm` with an error code of `error_class` whose text is "FUNCTION:
// CAUSE", and returns that code. MPI never frees a code, so `cause` must come from a fixed set.
// Pass MPI_COMM_NULL for a call that has no communicator.
int Raise(MPI_Comm comm, int error_class, const char* function, const char* cause);

}  // namespace mapclient
