// Implements mapc_mpi_split and mapc_mpi_full_name.
//
// The numbers of hosts, leaves and pods mean something only within one map, and each rank has its
// own map. So one rank assigns the colours for a whole cluster.
//
// This takes rounds. The root of a round is the rank with the latest epoch among those that have no
// colour yet. The ranks of the root's cluster send it their port GUIDs, and the root assigns a
// colour to each GUID that is in its map.
#include <strings.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

#include "libmapclient/mpi/errors.h"
#include "libmapclient/mpi/own_map.h"
#include "mapclient_mpi.h"

namespace mapclient {
namespace {

// An assigned colour is MPI_UNDEFINED, or the number of one rank in the group.
constexpr int kUnassigned = INT_MIN;
constexpr std::uint64_t kNoGuid = 0;

using ClusterName = std::array<char, 256>;

// Returns the number of the port's host, leaf or pod. Returns MAPC_NONE if the port has no such
// place, and nothing if the map lacks the port or is damaged.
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

// The root's memory for one round. It is reserved first, so that the root can skip its round if
// memory is short, instead of failing in the middle of a collective.
struct SplitBuffers {
  bool Reserve(int ranks) try {
    guids.resize(ranks);
    colours.assign(ranks, kUnassigned);
    places.reserve(ranks);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  void AssignColours(const mapc_snapshot* map, mapc_mpi_level level) {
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

  std::vector<std::uint64_t> guids;  // `guids` and `colours` are indexed by rank.
  std::vector<int> colours;
  std::vector<std::pair<std::uint32_t, int>> places;
};

// Runs one round, which sets `colour` if it is kUnassigned and the root's map has this rank's port.
// An empty cluster name from the root skips the round. Returns an MPI error code.
int RunRound(MPI_Comm comm, int rank, int root, const OwnMap& own, mapc_mpi_level level,
             int& colour) {
  int ranks = 0;
  MPI_Comm_size(comm, &ranks);
  SplitBuffers buffers;
  ClusterName cluster{};
  if (rank == root && (level == MAPC_MPI_CLUSTER || buffers.Reserve(ranks))) {
    std::string_view(own.info.cluster).copy(cluster.data(), cluster.size() - 1);
  }
  int error = MPI_Bcast(cluster.data(), cluster.size(), MPI_CHAR, root, comm);
  if (error != MPI_SUCCESS || cluster[0] == '\0') return error;
  const bool takes_part =
      colour == kUnassigned && strcasecmp(cluster.data(), own.info.cluster) == 0;
  int assigned = root;
  if (level != MAPC_MPI_CLUSTER) {
    const std::uint64_t guid = takes_part ? own.port.guid : kNoGuid;
    error = MPI_Gather(&guid, 1, MPI_UINT64_T, buffers.guids.data(), 1, MPI_UINT64_T, root, comm);
    if (error != MPI_SUCCESS) return error;
    if (rank == root) buffers.AssignColours(own.snapshot.get(), level);
    error = MPI_Scatter(buffers.colours.data(), 1, MPI_INT, &assigned, 1, MPI_INT, root, comm);
  }
  if (takes_part) colour = assigned;
  return error;
}

int Split(MPI_Comm comm, mapc_mpi_level level, int key, MPI_Comm* group) {
  const OwnMap own;
  const bool is_known =
      level == MAPC_MPI_CLUSTER ? own.info.cluster != nullptr : own.status == MAPC_OK;
  int colour = is_known ? kUnassigned : MPI_UNDEFINED;
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  for (;;) {
    struct {
      long epoch;
      int rank;
    } root{-1, rank};  // The layout of MPI_LONG_INT.
    if (colour == kUnassigned) root.epoch = std::min<std::uint64_t>(own.info.epoch, LONG_MAX);
    int error = MPI_Allreduce(MPI_IN_PLACE, &root, 1, MPI_LONG_INT, MPI_MAXLOC, comm);
    if (error != MPI_SUCCESS) return error;
    if (root.epoch < 0) return MPI_Comm_split(comm, colour, key, group);
    error = RunRound(comm, rank, root.rank, own, level, colour);
    if (error != MPI_SUCCESS) return error;
    // No rank is the root twice, so the rounds end even if a map turns out to be damaged.
    if (rank == root.rank && colour == kUnassigned) colour = MPI_UNDEFINED;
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

mapc_status mapc_mpi_full_name(char* name, size_t size) {
  if (!name) return MAPC_ERR_INVALID;
  const OwnMap own;
  if (own.status != MAPC_OK) return own.status;
  if (std::strlen(own.info.cluster) + 1 + std::strlen(own.host.name) >= size) return MAPC_ERR_LIMIT;
  std::snprintf(name, size, "%s/%s", own.info.cluster, own.host.name);
  return MAPC_OK;
}
