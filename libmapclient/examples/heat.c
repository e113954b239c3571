/* Heat spreads along a rod. The job asks for more nodes, computes while it waits, uses them for a
 * while and hands them back. It ends when a file named "stop" appears, and checks its result.
 *
 *   mpicc heat.c $(pkg-config --cflags --libs mapclient-mpi) -lm -o heat
 *   sbatch -N 2 --wrap 'mpiexec ./heat 2 600'                 # 2 more nodes, within 600 s.
 *   mpiexec -hosts node1,node2 ./heat 1 600 node3 node4       # With no scheduler. */
#include <mapclient_grow.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { CELLS = 1000, STEPS_GROWN = 20 };

/* Each rank updates only its own part of the rod. Both ends stay at zero. */
static double rod[CELLS + 2];
static int steps;
static MPI_Comm comm;
static int rank, ranks;

static int first_cell(int of_rank) { return 1 + CELLS * of_rank / ranks; }

/* The rod begins as a sine wave, which each step only scales. */
static double exact(int cell, int step) {
  const double angle = acos(-1) / (CELLS + 1);
  return pow((1 + cos(angle)) / 2, step) * sin(angle * cell);
}

static void step(void) {
  const int begin = first_cell(rank), end = first_cell(rank + 1);
  const int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int right = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
  MPI_Sendrecv(&rod[begin], 1, MPI_DOUBLE, left, 0, &rod[end], 1, MPI_DOUBLE, right, 0, comm,
               MPI_STATUS_IGNORE);
  MPI_Sendrecv(&rod[end - 1], 1, MPI_DOUBLE, right, 0, &rod[begin - 1], 1, MPI_DOUBLE, left, 0,
               comm, MPI_STATUS_IGNORE);
  double before = rod[begin - 1];
  for (int i = begin; i < end; ++i) {
    const double old = rod[i];
    rod[i] = (before + 2 * old + rod[i + 1]) / 4;
    before = old;
  }
  ++steps;
  usleep(20000); /* Stands in for a larger problem. */
}

/* Gives every rank the whole rod. */
static void collect(void) {
  for (int r = 0; r < ranks; ++r) {
    MPI_Bcast(&rod[first_cell(r)], first_cell(r + 1) - first_cell(r), MPI_DOUBLE, r, comm);
  }
}

/* Distributes rank 0's copy of the rod over the ranks of `next`. */
static void move_to(MPI_Comm next) {
  comm = next;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &ranks);
  MPI_Bcast(&steps, 1, MPI_INT, 0, comm);
  MPI_Bcast(rod, CELLS + 2, MPI_DOUBLE, 0, comm);
  if (rank == 0) printf("%d ranks from step %d\n", ranks, steps);
}

/* Parent and companion both run this. */
static void work_together(mapc_grow** grow, MPI_Comm all) {
  char host[MPI_MAX_PROCESSOR_NAME];
  int length;
  move_to(all);
  MPI_Get_processor_name(host, &length);
  printf("rank %d is on %s\n", rank, host);
  for (int i = 0; i < STEPS_GROWN; ++i) step();
  collect();
  mapc_grow_release(grow);
}

static void grow_and_shrink(const mapc_grow_options* options) {
  mapc_grow* grow = NULL;
  MPI_Comm all;
  int ready = 0;
  mapc_grow_status status = mapc_grow_request(comm, options, sizeof *options, &grow);
  while (status == MAPC_GROW_OK && !ready) {
    step();
    status = mapc_grow_test(grow, &ready);
  }
  if (status == MAPC_GROW_OK) status = mapc_grow_join(grow, &all);
  if (status != MAPC_GROW_OK) {
    if (rank == 0) printf("no more nodes at step %d: %s\n", steps, mapc_grow_error());
    mapc_grow_cancel(&grow);
    return;
  }
  collect();
  work_together(&grow, all);
  move_to(MPI_COMM_WORLD);
}

static int run_parent(const mapc_grow_options* options) {
  for (int i = 1; i <= CELLS; ++i) rod[i] = exact(i, 0);
  move_to(MPI_COMM_WORLD);
  grow_and_shrink(options);
  for (int stop = 0; !stop; MPI_Bcast(&stop, 1, MPI_INT, 0, comm)) {
    step();
    stop = rank == 0 && access("stop", F_OK) == 0;
  }
  collect();
  int wrong = 0;
  for (int i = 1; i <= CELLS; ++i) wrong += !(fabs(rod[i] - exact(i, steps)) < 1e-9);
  if (rank == 0) printf("%d of %d cells are wrong after %d steps\n", wrong, CELLS, steps);
  return wrong != 0;
}

/* Returns -1 unless `word` is a number from 0 to a million. */
static int number(const char* word) {
  char* end;
  const long value = strtol(word, &end, 10);
  return end > word && *end == '\0' && value >= 0 && value <= 1000000 ? (int)value : -1;
}

int main(int argc, char** argv) {
  if (argc < 3 || number(argv[1]) < 0 || number(argv[2]) < 0) {
    fprintf(stderr, "usage: %s NODES SECONDS [HOST...]\n", argv[0]);
    return 2;
  }
  const mapc_grow_options options = {.nodes = number(argv[1]),
                                     .timeout_ms = 1000 * number(argv[2]),
                                     .hosts = (const char* const*)argv + 3};
  mapc_grow* grow;
  MPI_Comm all;
  int status = 0;
  MPI_Init(&argc, &argv);
  static char line[BUFSIZ];
  setvbuf(stdout, line, _IOLBF, sizeof line); /* So that ranks' lines do not mix. */
  if (mapc_grow_init(&grow, &all) != MAPC_GROW_OK) {
    fprintf(stderr, "%s\n", mapc_grow_error());
  } else if (grow) {
    work_together(&grow, all);
  } else {
    status = run_parent(&options);
  }
  MPI_Finalize();
  return status;
}
