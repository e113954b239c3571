// Collective MPI steps within one side: the parent, or the companion.
#pragma once

#include <functional>

#include "libmapclient/mpi/grow/grow_request.h"

namespace mapclient::grow {

// Throws unless `error` is MPI_SUCCESS.
void CheckMpi(int error);

// Returns the exception that is being handled, as a GrowError. Call it only in a catch block.
GrowError CurrentError();

// A private duplicate of a communicator. MPI errors on it are thrown, and do not reach the
// program's error handler. The constructor and the destructor are collective.
class Communicator {
 public:
  explicit Communicator(MPI_Comm comm);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  MPI_Comm comm() const { return comm_; }
  int size() const { return size_; }
  bool is_root() const { return rank_ == 0; }

  enum class Wait { kSpin, kSleep };
  // Runs `step` on rank 0 only. Every rank then returns its result, which must not be negative, or
  // throws what it threw. With kSleep, the other ranks wait without spinning.
  int RunOnRoot(const std::function<int()>& step, Wait wait = Wait::kSpin) const;
  // Returns the host of each rank on rank 0, and an empty list on other ranks.
  Words GatherHosts() const;
  // Merges both sides, with the parent's ranks first. The result has the error handler of the
  // communicator that was duplicated.
  MPI_Comm Merge(MPI_Comm intercomm, bool is_companion) const;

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

// Opens an MPI port. Throws MAPC_GROW_ERR_UNSUPPORTED if this MPI cannot grow a job.
std::string OpenPort();

}  // namespace mapclient::grow
