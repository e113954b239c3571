// Steps that the ranks of one side take together.
#pragma once

#include <functional>

#include "libmapclient/mpi/grow/order.h"

namespace mapclient::grow {

void CheckMpi(int error);

// What is being handled, as a Failure.
Failure Caught();

// A private copy of a communicator, whose errors throw. Making and destroying it are collective.
class Team {
 public:
  explicit Team(MPI_Comm comm);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  MPI_Comm comm() const { return comm_; }
  int size() const { return size_; }
  bool is_root() const { return rank_ == 0; }

  enum class Wait { kBusily, kAsleep };
  // Rank 0 runs `step`. All return its result, which must not be negative, or throw what it threw.
  int Follow(const std::function<int()>& step, Wait wait = Wait::kBusily) const;
  // On rank 0, the host of each rank.
  Words GatherHosts() const;
  // The communicator of both sides, with the error handler of the one that was copied.
  MPI_Comm Merge(MPI_Comm bridge, bool is_companion) const;

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
  MPI_Errhandler handler_ = MPI_ERRHANDLER_NULL;
  int rank_ = 0;
  int size_ = 0;
};

// An MPI_Info with one key.
class Info {
 public:
  Info(const char* key, const std::string& value);
  Info(const Info&) = delete;
  Info& operator=(const Info&) = delete;
  ~Info() { MPI_Info_free(&info_); }

  MPI_Info get() const { return info_; }

 private:
  MPI_Info info_ = MPI_INFO_NULL;
};

// Opens a port, or says why this MPI cannot grow.
std::string OpenPort();

}  // namespace mapclient::grow
