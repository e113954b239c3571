/* The variables that `mapctl exec` passes to mapperd-rank. Their prefixes make Open MPI and srun
 * forward them to the ranks. */
#pragma once

/* MAPPERD_RUN_DIR as it was at the launch. */
#define RANK_RUN_DIR_VARIABLE "OMPI_MAPPERD_RUN_DIR"
/* The user's own task prolog, which mapperd-rank replaces and then runs. */
#define RANK_NEXT_PROLOG_VARIABLE "SLURM_MAPPERD_NEXT_PROLOG"
