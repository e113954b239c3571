// Reports errors in the way of MPI's own functions.
#pragma once

#include <mpi.h>

namespace mapclient {

// Calls the error handler of `comm` with a code of `error_class` whose text is "FUNCTION: CAUSE",
// and returns that code. Codes are never freed, so texts must come from a fixed set.
// MPI_COMM_NULL stands for the handler of calls that have no communicator.
int Raise(MPI_Comm comm, int error_class, const char* function, const char* cause);

}  // namespace mapclient
