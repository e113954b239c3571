/* Two jobs find each other by name, exchange data and merge. Each rank then prints where it is.
 *
 *   mpicc meet.c $(pkg-config --cflags --libs mapclient-mpi) -o meet
 *   east$ mpiexec -n 2 ./meet accept ocean
 *   west$ mpiexec -n 2 ./meet connect east/ocean
 *
 * MPI's default error handler ends the job on any error. */
#include <mapclient_mpi.h>
#include <stdio.h>
#include <string.h>

/* Only rank 0 needs the port. */
static MPI_Comm accept_as(const char* name, int rank) {
  char port[MPI_MAX_PORT_NAME] = "";
  MPI_Comm other;
  if (rank == 0) {
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name(name, MPI_INFO_NULL, port);
  }
  MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
  if (rank == 0) {
    MPI_Unpublish_name(name, MPI_INFO_NULL, port);
    MPI_Close_port(port);
  }
  return other;
}

static MPI_Comm connect_to(const char* name, int rank) {
  char port[MPI_MAX_PORT_NAME] = "";
  MPI_Comm other;
  if (rank == 0) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, MAPC_INFO_WAIT, "600"); /* Either job may start first. */
    MPI_Lookup_name(name, info, port);
    MPI_Info_free(&info);
  }
  MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
  return other;
}

/* Returns how many ranks share the caller's host, leaf or cluster, or 0 if that is unknown. */
static int ranks_on(mapc_mpi_level level, MPI_Comm comm) {
  MPI_Comm group;
  int size = 0;
  mapc_mpi_split(comm, level, 0, &group);
  if (group != MPI_COMM_NULL) {
    MPI_Comm_size(group, &size);
    MPI_Comm_free(&group);
  }
  return size;
}

int main(int argc, char** argv) {
  if (argc != 3 || (strcmp(argv[1], "accept") != 0 && strcmp(argv[1], "connect") != 0)) {
    fprintf(stderr, "usage: %s accept NAME | connect [CLUSTER/]NAME\n", argv[0]);
    return 2;
  }
  const int connects = strcmp(argv[1], "connect") == 0;
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm other = connects ? connect_to(argv[2], rank) : accept_as(argv[2], rank);

  /* Over an intercommunicator, each job gets the sum of the other's numbers. */
  const int own = (connects ? 100 : 1) * (rank + 1);
  int sum;
  MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, other);

  MPI_Comm all;
  MPI_Intercomm_merge(other, connects, &all);
  MPI_Comm_rank(all, &rank);
  const int host = ranks_on(MAPC_MPI_HOST, all);
  const int leaf = ranks_on(MAPC_MPI_LEAF, all);
  const int cluster = ranks_on(MAPC_MPI_CLUSTER, all);
  char name[512];
  const mapc_status status = mapc_mpi_full_name(name, sizeof name);
  printf("rank %d is %s and got %d; its host has %d, its leaf %d, its cluster %d\n", rank,
         status == MAPC_OK ? name : mapc_status_text(status), sum, host, leaf, cluster);

  MPI_Comm_free(&all);
  MPI_Comm_disconnect(&other);
  MPI_Finalize();
  return status != MAPC_OK;
}
