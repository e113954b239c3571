// MPICH 5, the only MPI here that can spawn, release and connect. The hosts of a JobSite have it on
// their PATH as mpiexec.mpich5, and each program of mapclient_mpi_program as NAME-mpich5.
#pragma once

#include "tools/sim/files.h"

#define SKIP_WITHOUT_MPICH5()                                                      \
  if (!std::filesystem::exists(::mapperd::test::Built("test-bin/mpiexec.mpich5"))) \
  GTEST_SKIP() << "needs conda-forge's MPICH 5, which tools/dev installs if it finds micromamba"
