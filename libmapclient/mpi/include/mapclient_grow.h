/* Lets a running MPI job take more nodes and hand them back. Link with -lmapclient-mpi.
 *
 * The job that asks is the parent. The ranks on the new nodes are its companion: as a rule the same
 * program, which learns that it is one from mapc_grow_init.
 *
 *   parent                                   companion
 *   mapc_grow_request(comm, ..., &grow)
 *   mapc_grow_test(grow, &ready) ...         MPI_Init
 *   mapc_grow_join(grow, &all)               mapc_grow_init(&grow, &all)
 *   mapc_grow_release(&grow)                 mapc_grow_release(&grow), MPI_Finalize
 *
 * The nodes come from the first of these that applies:
 *   1. the site's commands, if $MAPPERD_GROW_SUBMIT and $MAPPERD_GROW_CANCEL are set;
 *   2. Slurm, inside a Slurm job;
 *   3. MPI_Comm_spawn on the closest of `hosts`, outside any scheduler's job.
 *
 * Call these between MPI_Init and MPI_Finalize. They are collective, and all ranks get the same
 * status, except for a NULL argument or a failure inside MPI. They never print or exit. With a
 * scheduler, rank 0 of each side has a thread that makes no MPI call, and starts child processes.
 * The scheduler is told to end a companion whose parent has gone, however that happened. */
#ifndef MAPCLIENT_GROW_H
#define MAPCLIENT_GROW_H

#include <mpi.h>

#include "mapclient.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases may add values. After any error the parent can go on as it was. */
typedef enum mapc_grow_status {
  MAPC_GROW_OK = 0,
  MAPC_GROW_ERR_INVALID = 1,     /* A wrong argument or variable, or a call out of turn. */
  MAPC_GROW_ERR_UNSUPPORTED = 2, /* This MPI cannot do it. */
  MAPC_GROW_ERR_REFUSED = 3,     /* By the scheduler, or because it would be bypassed. */
  MAPC_GROW_ERR_TIMEOUT = 4,     /* The nodes were not ready in time. */
  MAPC_GROW_ERR_LOST = 5,        /* The other side has ended, or has given up. */
  MAPC_GROW_ERR_SYSTEM = 6       /* Of MPI, mapperd or the operating system. */
} mapc_grow_status;

/* The cause of this thread's last error, for people. Never NULL. The next error overwrites it. */
MAPC_API const char* mapc_grow_error(void);

/* One request, and then its companion. One thread may use it at a time. */
typedef struct mapc_grow mapc_grow;

/* Every rank calls this once, right after MPI_Init. In a job that is no companion it sets *grow to
 * NULL and *all to MPI_COMM_WORLD, and does nothing else. A companion waits here until its parent
 * joins it, and gets *all as from mapc_grow_join. After an error it should finalize and end.
 *   MAPC_GROW_ERR_LOST */
MAPC_API mapc_grow_status mapc_grow_init(mapc_grow** grow, MPI_Comm* all);

/* Zero it, and set what you need. Lists end with NULL. */
typedef struct mapc_grow_options {
  int nodes;          /* How many more. */
  int ranks_per_node; /* 0: as many as `comm` has on the host of its rank 0. */
  int timeout_ms;     /* For the nodes to be ready. 0 or less: no limit. */
  /* The companion's program and arguments. NULL: those of rank 0. It starts in the folder that is
   * rank 0's current one at the request. */
  const char* const* argv;
  const char* const* scheduler_options; /* Further arguments of sbatch or the site's command. */
  /* Without a scheduler: the hosts that may be taken, as NAME or CLUSTER/NAME. They need not be up,
   * or in the map, yet. */
  const char* const* hosts;
} mapc_grow_options;

/* Asks for nodes near those of `comm`, and waits for neither the scheduler nor mapperd. Only the
 * options of rank 0 count, and are copied; `size` is sizeof *options. `comm` may itself come from
 * mapc_grow_join. End every request with mapc_grow_cancel or mapc_grow_release, before that of its
 * `comm`.
 *   MAPC_GROW_ERR_UNSUPPORTED
 *   MAPC_GROW_ERR_REFUSED  `hosts` inside a scheduler's job, or a scheduler with no commands */
MAPC_API mapc_grow_status mapc_grow_request(MPI_Comm comm, const mapc_grow_options* options,
                                            size_t size, mapc_grow** grow);

/* Sets *ready to 1 if the nodes can be joined, and else to 0. It costs a broadcast of one int. An
 * error is final: the request has been withdrawn, and only mapc_grow_cancel is left to do.
 *   MAPC_GROW_ERR_REFUSED, MAPC_GROW_ERR_TIMEOUT, MAPC_GROW_ERR_LOST */
MAPC_API mapc_grow_status mapc_grow_test(mapc_grow* grow, int* ready);

/* Once a test has said ready: *all gets the ranks of `comm`, in their order, and then the new ones.
 * It has the error handler of `comm`, and belongs to `grow`. An error is final, as above.
 *   MAPC_GROW_ERR_LOST */
MAPC_API mapc_grow_status mapc_grow_join(mapc_grow* grow, MPI_Comm* all);

/* Withdraws a request that has not been joined, ready or not, and sets *grow to NULL. It waits up
 * to 20 s for the scheduler to take note. A NULL *grow is ignored. */
MAPC_API mapc_grow_status mapc_grow_cancel(mapc_grow** grow);

/* Called by both sides, after they have freed whatever they made from `all`. It frees `all`, and
 * sets *grow to NULL. The companion should then finalize and end; under a scheduler it is cancelled
 * 30 s later. A NULL *grow is ignored. */
MAPC_API mapc_grow_status mapc_grow_release(mapc_grow** grow);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_GROW_H */
