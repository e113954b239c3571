/* Lets a running MPI job take more nodes and hand them back. Link with -lmapclient-mpi.
 *
 * The job that asks for nodes is the parent. The ranks that start on the new nodes are its
 * companion. The companion usually runs the same program, and learns from mapc_grow_init that it
 * is a companion.
 *
 *   parent                                   companion
 *   MPI_Init, mapc_grow_init(&grow, &all)
 *   mapc_grow_request(comm, ..., &grow)
 *   mapc_grow_test(grow, &ready) ...         MPI_Init
 *   mapc_grow_join(grow, &all)               mapc_grow_init(&grow, &all)
 *   ... work on `all` ...                    ... work on `all` ...
 *   mapc_grow_release(&grow)                 mapc_grow_release(&grow), MPI_Finalize
 *
 * The nodes come from the first of these that applies:
 *   1. the site's own commands, if $MAPPERD_GROW_SUBMIT and $MAPPERD_GROW_CANCEL are set;
 *   2. Slurm, if the parent is a Slurm job;
 *   3. MPI_Comm_spawn on the closest hosts in options.hosts, if no scheduler started the parent.
 *
 * Call these functions between MPI_Init and MPI_Finalize. All except mapc_grow_error are
 * collective. Every rank gets the same status, unless an argument is NULL or MPI itself fails. The
 * functions never print or exit. Any of them may return:
 *   MAPC_GROW_ERR_INVALID  an argument is wrong, or the call is out of order
 *   MAPC_GROW_ERR_SYSTEM   MPI, mapperd or the operating system failed
 *
 * With a scheduler (1 and 2), rank 0 of each side starts a thread and child processes. The thread
 * makes no MPI call. If the parent ends for any reason, the scheduler is told to cancel the
 * companion. */
#ifndef MAPCLIENT_GROW_H
#define MAPCLIENT_GROW_H

#include <mpi.h>

#include "mapclient.h"

#ifdef __cplusplus
extern "C" {
#endif

/* After any error, the parent can go on with its own ranks. Later releases may add values. */
typedef enum mapc_grow_status {
  MAPC_GROW_OK = 0,
  MAPC_GROW_ERR_INVALID = 1,     /* A wrong argument or variable, or a call out of order. */
  MAPC_GROW_ERR_UNSUPPORTED = 2, /* This MPI cannot connect jobs. */
  MAPC_GROW_ERR_REFUSED = 3,     /* The scheduler refused, or the request would bypass it. */
  MAPC_GROW_ERR_TIMEOUT = 4,     /* The nodes were not ready in time. */
  MAPC_GROW_ERR_LOST = 5,        /* The other side has ended, or has given up. */
  MAPC_GROW_ERR_SYSTEM = 6       /* MPI, mapperd or the operating system failed. */
} mapc_grow_status;

/* Returns one line for people that explains the calling thread's last error. It is never NULL. The
 * text belongs to the library, and the thread's next error overwrites it. */
MAPC_API const char* mapc_grow_error(void);

/* A request for nodes and, once it is joined, the connection between parent and companion. Only one
 * thread at a time may use a handle. */
typedef struct mapc_grow mapc_grow;

/* Every rank calls this once, right after MPI_Init, to learn whether it belongs to a companion.
 *
 * In a job that is not a companion, the call only sets *grow to NULL and *all to MPI_COMM_WORLD.
 *
 * In a companion, the call blocks until the parent calls mapc_grow_join. It then sets *grow to a
 * handle for mapc_grow_release, and *all to the communicator that mapc_grow_join describes. After
 * an error, the companion should call MPI_Finalize and exit.
 *   MAPC_GROW_ERR_LOST         the parent has ended, or has withdrawn its request
 *   MAPC_GROW_ERR_UNSUPPORTED  the parent uses an incompatible release of libmapclient-mpi */
MAPC_API mapc_grow_status mapc_grow_init(mapc_grow** grow, MPI_Comm* all);

/* Set the whole struct to zero, and then set the fields that you need. Only `nodes` is always
 * required. Each list ends with NULL. */
typedef struct mapc_grow_options {
  int nodes; /* The number of nodes to add. */
  /* The number of ranks on each new node. 0 means as many as `comm` has on the host of rank 0. */
  int ranks_per_node;
  int timeout_ms; /* How long the nodes may take to become ready. 0 or less means no limit. */
  /* The companion's program and arguments. NULL means those of rank 0. The program starts in the
   * working directory that rank 0 has at the time of the request. */
  const char* const* argv;
  /* Extra arguments for sbatch, or for the site's submit command. */
  const char* const* scheduler_options;
  /* The hosts that may be taken, each as NAME or CLUSTER/NAME, all in this cluster. They need not
   * be up, or in the map, yet. Required without a scheduler, and refused with a scheduler. */
  const char* const* hosts;
} mapc_grow_options;

/* Asks for nodes near the nodes of `comm`, and stores the request in *grow. The call waits for
 * neither the scheduler nor mapperd, so poll with mapc_grow_test. Only the options of rank 0 are
 * used, and they are copied. `size` is sizeof *options.
 *
 * End every request with mapc_grow_cancel or mapc_grow_release. To grow a second time, pass as
 * `comm` the communicator `all` that mapc_grow_join gave for the first request. End the second
 * request before you end the first.
 *   MAPC_GROW_ERR_INVALID      an option is wrong, or `comm` is not an intracommunicator
 *   MAPC_GROW_ERR_UNSUPPORTED  this MPI cannot open a port, or is known to fail at connecting jobs
 *   MAPC_GROW_ERR_REFUSED      options.hosts is set although there is a scheduler; or the scheduler
 *                              is not Slurm, and the site's commands are not set */
MAPC_API mapc_grow_status mapc_grow_request(MPI_Comm comm, const mapc_grow_options* options,
                                            size_t size, mapc_grow** grow);

/* Sets *ready to 1 if the new nodes can be joined, and otherwise to 0. The call does not wait for
 * the nodes, and costs a broadcast of one int.
 *
 * If the request fails, the library withdraws it, and later calls return the same error. The caller
 * must still call mapc_grow_cancel to free the handle.
 *   MAPC_GROW_ERR_REFUSED  the scheduler did not accept the companion's job
 *   MAPC_GROW_ERR_TIMEOUT  options.timeout_ms has passed
 *   MAPC_GROW_ERR_LOST     the companion's job ended before it was joined */
MAPC_API mapc_grow_status mapc_grow_test(mapc_grow* grow, int* ready);

/* Connects the parent to the companion. Call it only after mapc_grow_test has set *ready to 1.
 *
 * *all gets a new intracommunicator: first the ranks of the request's `comm`, in their order, and
 * then the new ranks. It has the error handler of `comm`. It belongs to `grow`, so do not free it.
 *
 * If joining fails, the library withdraws the request. Call mapc_grow_cancel to free the handle.
 *   MAPC_GROW_ERR_LOST  the companion has ended or does not answer, or its hosts have gone down */
MAPC_API mapc_grow_status mapc_grow_join(mapc_grow* grow, MPI_Comm* all);

/* Withdraws a request that has not been joined, whether or not it is ready. Frees the handle and
 * sets *grow to NULL. If *grow is already NULL, the call does nothing. It waits up to 20 s for the
 * scheduler's cancel command, and can wait another 25 s if the local mapperd hangs. */
MAPC_API mapc_grow_status mapc_grow_cancel(mapc_grow** grow);

/* Hands the nodes back. The parent and the companion both call it, after they have freed every
 * communicator, window and file that they made from `all`. It frees `all` and the handle, and sets
 * *grow to NULL. If *grow is already NULL, the call does nothing.
 *
 * The companion should then call MPI_Finalize and exit. Under a scheduler, its job is cancelled
 * 30 s after the release. */
MAPC_API mapc_grow_status mapc_grow_release(mapc_grow** grow);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_GROW_H */
