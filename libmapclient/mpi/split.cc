// Numbers of hosts, leaves and pods mean something only within one map, and each rank has its own.
// So the ranks are coloured in rounds. In each, the waiting rank with the latest epoch is the
// judge: the ranks of its cluster send it their port GUIDs, and it colours those that its map has.
#include <strings.h>

#include <algorithm>
#include <array>
#include <climits>

#include <optional>
#include <string_view>
#include <vector>

#include "libmapclient/mpi/errors.h"
#include "libmapclient/mpi/own_map.h"
#include "mapclient_mpi.h"

namespace mapclient {
namespace {

// Any other colour is MPI_UNDEFINED, or the number of a rank in the group.
constexpr int kWaiting = INT_MIN;
constexpr std::uint64_t kNoGuid = 0;

using ClusterName = std::array<char, 256>;

// None if the map cannot say, and MAPC_NONE if it says that there is no such place.
std::optional<std::uint32_t> PlaceOf(const mapc_snapshot* map, std::uint64_t guid,
                                     mapc_mpi_level level) {
  std::uint32_t index = MAPC_NONE;
  if (mapc_snapshot_find_guid(map, guid, &index, nullptr) != MAPC_OK) return std::nullopt;
  if (level == MAPC_MPI_HOST) return index;
  mapc_host host{};
  mapc_place place{};
  if (mapc_snapshot_host(map, index, &host, sizeof host) != MAPC_OK ||
      mapc_snapshot_places(map, &host.name, 1, &place, sizeof place) != MAPC_OK) {
    return std::nullopt;
  }
  return level == MAPC_MPI_LEAF ? place.leaf : place.pod;
}

// The judge's memory for one round. Without it, the judge does not sit.
struct Docket {
  bool Reserve(int ranks) {
    try {
      guids.resize(ranks);
      colours.assign(ranks, kWaiting);
      places.reserve(ranks);
      return true;
    } catch (const std::bad_alloc&) {
      return false;
    }
  }

  void Judge(const mapc_snapshot* map, mapc_mpi_level level) {
    for (int rank = 0; rank < std::ssize(guids); ++rank) {
      if (guids[rank] == kNoGuid) continue;
      if (const auto place = PlaceOf(map, guids[rank], level)) places.emplace_back(*place, rank);
    }
    std::ranges::sort(places);
    std::uint32_t last = MAPC_NONE;
    int colour = MPI_UNDEFINED;
    for (const auto& [place, rank] : places) {
      if (place != last) colour = place == MAPC_NONE ? MPI_UNDEFINED : rank;
      last = place;
      colours[rank] = colour;
    }
  }

  std::vector<std::uint64_t> guids;  // By rank, like the colours.
  std::vector<int> colours;
  std::vector<std::pair<std::uint32_t, int>> places;
};

// Changes `colour` if it is kWaiting and the judge knows better. Returns an MPI error code.
int Round(MPI_Comm comm, int rank, int judge, const OwnMap& own, mapc_mpi_level level,
          int& colour) {
  int ranks = 0;
  MPI_Comm_size(comm, &ranks);
  Docket docket;
  ClusterName cluster{};
  if (rank == judge && (level == MAPC_MPI_CLUSTER || docket.Reserve(ranks))) {
    std::string_view(own.info.cluster).copy(cluster.data(), cluster.size() - 1);
  }
  int error = MPI_Bcast(cluster.data(), cluster.size(), MPI_CHAR, judge, comm);
  if (error != MPI_SUCCESS || cluster[0] == '\0') return error;
  const bool is_heard = colour == kWaiting && strcasecmp(cluster.data(), own.info.cluster) == 0;
  int verdict = judge;
  if (level != MAPC_MPI_CLUSTER) {
    const std::uint64_t guid = is_heard ? own.port.guid : kNoGuid;
    error = MPI_Gather(&guid, 1, MPI_UINT64_T, docket.guids.data(), 1, MPI_UINT64_T, judge, comm);
    if (error != MPI_SUCCESS) return error;
    if (rank == judge) docket.Judge(own.snapshot.get(), level);
    error = MPI_Scatter(docket.colours.data(), 1, MPI_INT, &verdict, 1, MPI_INT, judge, comm);
  }
  if (is_heard) colour = verdict;
  return error;
}

int Split(MPI_Comm comm, mapc_mpi_level level, int key, MPI_Comm* group) {
  const OwnMap own;
  const bool is_known =
      level == MAPC_MPI_CLUSTER ? own.info.cluster != nullptr : own.status == MAPC_OK;
  int colour = is_known ? kWaiting : MPI_UNDEFINED;
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  for (;;) {
    struct {
      long epoch;
      int rank;
    } judge{-1, rank};  // The layout of MPI_LONG_INT.
    if (colour == kWaiting) judge.epoch = std::min<std::uint64_t>(own.info.epoch, LONG_MAX);
    int error = MPI_Allreduce(MPI_IN_PLACE, &judge, 1, MPI_LONG_INT, MPI_MAXLOC, comm);
    if (error != MPI_SUCCESS) return error;
    if (judge.epoch < 0) return MPI_Comm_split(comm, colour, key, group);
    error = Round(comm, rank, judge.rank, own, level, colour);
    if (error != MPI_SUCCESS) return error;
    // Nobody is judge twice, so the rounds end even if a map turns out to be damaged.
    if (rank == judge.rank && colour == kWaiting) colour = MPI_UNDEFINED;
  }
}

}  // namespace
}  // namespace mapclient

using namespace mapclient;

int mapc_mpi_split(MPI_Comm comm, mapc_mpi_level level, int key, MPI_Comm* group) {
  int is_inter = 0;
  if (comm != MPI_COMM_NULL) {
    if (const int error = MPI_Comm_test_inter(comm, &is_inter)) return error;
  }
  if (comm == MPI_COMM_NULL || is_inter) {
    return Raise(comm, MPI_ERR_COMM, __func__, "it needs an intracommunicator");
  }
  if (!group || static_cast<unsigned>(level) > MAPC_MPI_CLUSTER) {
    return Raise(comm, MPI_ERR_ARG, __func__, "the level is unknown, or the result is NULL");
  }
  return Split(comm, level, key, group);
}
