/* survivor LOG STOP_FILE
 *
 * An MPI program that links libmapclient, with one rank on each host. In each round every rank
 * opens the map, looks up every peer by name, probes it through the fabric at the LID that the map
 * gives, and exchanges data with all. It ends once STOP_FILE exists. It appends to LOG:
 *   error HOST PEER WHAT...     a look-up failed, or the data was wrong
 *   lost HOST PEER BEGAN ENDED  the peer did not answer a probe; nanoseconds of CLOCK_MONOTONIC
 *   round NUMBER EPOCH          all have finished a round, and their watches have told of EPOCH */
#include <fcntl.h>
#include <infiniband/mad.h>
#include <mapclient.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

/* ibsim reports a loss at once, so the timeout is long only to keep a busy machine from looking
 * like a loss. */
enum { kMaxRanks = 8, kWords = 4096, kTimeoutMs = 30000, kPauseUs = 2000 };

typedef struct Job {
  int rank, size, log;
  char names[kMaxRanks][MPI_MAX_PROCESSOR_NAME];
  struct ibmad_port* port;
  mapc_watch* watch;
  unsigned long long watched_epoch;
} Job;

static long long Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void Complain(const Job* job, int peer, const char* what) {
  dprintf(job->log, "error %s %s %s\n", job->names[job->rank], job->names[peer], what);
}

static mapc_status PortOf(const mapc_snapshot* map, const char* name, mapc_port* port) {
  uint32_t index = 0;
  mapc_host host;
  mapc_status status = mapc_snapshot_find_name(map, name, &index);
  if (status == MAPC_OK) status = mapc_snapshot_host(map, index, &host, sizeof host);
  if (status == MAPC_OK && host.state != MAPC_HOST_UP) status = MAPC_ERR_UNREACHABLE;
  return status == MAPC_OK ? mapc_snapshot_port(map, index, 0, port, sizeof *port) : status;
}

/* The answer must come from the port that the map names. */
static int Reaches(const Job* job, uint16_t lid, uint64_t guid) {
  uint8_t info[IB_SMP_DATA_SIZE] = {0};
  ib_portid_t address = {.lid = lid};
  return smp_query_via(info, &address, IB_ATTR_NODE_INFO, 0, kTimeoutMs, job->port) != NULL &&
         mad_get_field64(info, 0, IB_NODE_PORT_GUID_F) == guid;
}

static void Visit(const Job* job, int peer) {
  mapc_snapshot* map = NULL;
  mapc_port own = {0}, other = {0};
  mapc_path path = {0};
  mapc_status status = mapc_snapshot_open(NULL, &map);
  if (status == MAPC_OK) status = PortOf(map, job->names[job->rank], &own);
  if (status == MAPC_OK) status = PortOf(map, job->names[peer], &other);
  if (status == MAPC_OK) {
    status = mapc_snapshot_path(map, own.guid, other.guid, 0, 0, &path, sizeof path);
  }
  mapc_snapshot_close(map);
  const long long began = Now();
  if (status != MAPC_OK) {
    Complain(job, peer, mapc_status_text(status));
  } else if (!Reaches(job, path.dlid, other.guid)) {
    dprintf(job->log, "lost %s %s %lld %lld\n", job->names[job->rank], job->names[peer], began,
            Now());
  }
}

static void FollowWatch(Job* job) {
  mapc_snapshot* map = NULL;
  mapc_info info = {0};
  mapc_status status = mapc_watch_next(job->watch, 0, &map);
  if (status == MAPC_ERR_TIMEOUT) return;
  if (status == MAPC_OK) status = mapc_snapshot_info(map, &info, sizeof info);
  mapc_snapshot_close(map);
  if (status != MAPC_OK) {
    Complain(job, job->rank, mapc_status_text(status));
  } else if (info.epoch < job->watched_epoch) {
    Complain(job, job->rank, "the epoch went back");
  } else {
    job->watched_epoch = info.epoch;
  }
}

static unsigned Word(unsigned round, int from, int to, int index) {
  return ((round * kMaxRanks + from) * kMaxRanks + to) * kWords + index;
}

static void Exchange(const Job* job, unsigned round) {
  static unsigned sent[kMaxRanks][kWords], received[kMaxRanks][kWords];
  for (int peer = 0; peer < job->size; ++peer) {
    for (int i = 0; i < kWords; ++i) sent[peer][i] = Word(round, job->rank, peer, i);
  }
  MPI_Alltoall(sent, kWords, MPI_UNSIGNED, received, kWords, MPI_UNSIGNED, MPI_COMM_WORLD);
  for (int peer = 0; peer < job->size; ++peer) {
    int wrong = 0;
    for (int i = 0; i < kWords; ++i) wrong |= received[peer][i] != Word(round, peer, job->rank, i);
    if (wrong) Complain(job, peer, "wrong data");
  }
}

/* Returns whether to go on. */
static int Round(Job* job, unsigned round, const char* stop_file) {
  FollowWatch(job);
  for (int peer = 0; peer < job->size; ++peer) {
    if (peer != job->rank) Visit(job, peer);
  }
  Exchange(job, round);
  unsigned long long least[] = {job->watched_epoch, access(stop_file, F_OK) != 0};
  MPI_Allreduce(MPI_IN_PLACE, least, 2, MPI_UNSIGNED_LONG_LONG, MPI_MIN, MPI_COMM_WORLD);
  if (job->rank == 0) dprintf(job->log, "round %u %llu\n", round, least[0]);
  return least[1] != 0;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: survivor LOG STOP_FILE\n", stderr);
    return 2;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL); /* mpirun gives each rank a process group of its own. */
  static Job job;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &job.size);
  int management_class = IB_SMI_CLASS;
  job.log = open(argv[1], O_WRONLY | O_CREAT | O_APPEND, 0644);
  job.port = mad_rpc_open_port(NULL, 0, &management_class, 1);
  if (job.size > kMaxRanks || job.log < 0 || !job.port ||
      mapc_watch_open(NULL, NULL, &job.watch) != MAPC_OK) {
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  mad_rpc_set_retries(job.port, 1); /* The number includes the first attempt. */
  gethostname(job.names[job.rank], sizeof job.names[0] - 1);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, job.names, sizeof job.names[0], MPI_CHAR,
                MPI_COMM_WORLD);

  for (unsigned round = 1; Round(&job, round, argv[2]); ++round) usleep(kPauseUs);

  mapc_watch_close(job.watch);
  mad_rpc_close_port(job.port);
  MPI_Finalize();
  return 0;
}
