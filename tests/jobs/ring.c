/* ring BYTES [FILE]
 *
 * Each rank sends BYTES to the next and checks what it gets from the one before. Rank 0 then prints
 * "rank R on HOST pid PID" for each rank, and "exchanged". With FILE, the ranks then keep their
 * connections open until it exists. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { kChunk = 1 << 22, kLine = 128 };

static void Exchange(long long bytes, int rank, int size) {
  static char sent[kChunk], received[kChunk];
  const int next = (rank + 1) % size, previous = (rank + size - 1) % size;
  memset(sent, 'a' + rank % 26, sizeof sent);
  for (; bytes > 0; bytes -= kChunk) {
    const int count = bytes < kChunk ? (int)bytes : kChunk;
    received[count - 1] = 0;
    MPI_Sendrecv(sent, count, MPI_CHAR, next, 0, received, count, MPI_CHAR, previous, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (received[count - 1] != 'a' + previous % 26) MPI_Abort(MPI_COMM_WORLD, 3);
  }
}

static void Report(int rank, int size) {
  char host[64] = "", line[kLine] = "";
  gethostname(host, sizeof host - 1);
  snprintf(line, sizeof line, "rank %d on %s pid %d", rank, host, (int)getpid());
  char (*lines)[kLine] = calloc(size, kLine);
  MPI_Gather(line, kLine, MPI_CHAR, lines, kLine, MPI_CHAR, 0, MPI_COMM_WORLD);
  if (rank == 0) {
    for (int i = 0; i < size; ++i) puts(lines[i]);
    puts("exchanged");
    fflush(stdout);
  }
  free(lines);
}

#ifdef MPICH_VERSION
/* Over UCX's TCP, MPICH 4.0's MPI_Finalize needs an answer from each peer, but stops answering
 * once it has all its own answers. So it hangs if one rank enters it while another rank is still
 * inside an MPI call. This barrier therefore uses no MPI: each rank appends a byte to a file. */
static void LeaveMpiTogether(int size) {
  char name[kLine];
  snprintf(name, sizeof name, ".ring-%ld-%d", (long)time(NULL), (int)getpid());
  MPI_Bcast(name, kLine, MPI_CHAR, 0, MPI_COMM_WORLD);
  const int file = open(name, O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (write(file, "x", 1) != 1) MPI_Abort(MPI_COMM_WORLD, 4);
  while (lseek(file, 0, SEEK_END) < size) usleep(1000);
  close(file);
}
#endif

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    fputs("usage: ring BYTES [FILE]\n", stderr);
    return 2;
  }
  int rank = 0, size = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  Exchange(strtoll(argv[1], NULL, 10), rank, size);
  Report(rank, size);
  while (argc == 3 && access(argv[2], F_OK) != 0) usleep(10000);
  MPI_Barrier(MPI_COMM_WORLD);

#ifdef MPICH_VERSION
  LeaveMpiTogether(size);
#endif
  MPI_Finalize();
  return 0;
}
