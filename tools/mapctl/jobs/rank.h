/* What `mapctl exec` tells mapperd-rank. The prefixes make the launchers forward them. */
#pragma once

/* MAPPERD_RUN_DIR as it was at the launch. */
#define RANK_RUN_DIR_VARIABLE "OMPI_MAPPERD_RUN_DIR"
/* The user's own task prolog, whose place mapperd-rank has taken. */
#define RANK_NEXT_PROLOG_VARIABLE "SLURM_MAPPERD_NEXT_PROLOG"
