#include "libmapclient/mpi/errors.h"

#include <array>
#include <map>
#include <mutex>
#include <string>

namespace mapclient {
namespace {

// Whether MPI returns `text` for `code`. If a code is added to one of its predefined classes, MPICH
// 4.0 returns an unrelated message for it.
bool ReadsBack(int code, const std::string& text) {
  std::array<char, MPI_MAX_ERROR_STRING> read{};
  int length = 0;
  return PMPI_Error_string(code, read.data(), &length) == MPI_SUCCESS && text == read.data();
}

int CodeFor(int error_class, const std::string& text) {
  static std::mutex mutex;
  static std::map<std::pair<int, std::string>, int> codes;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = codes.try_emplace({error_class, text}, error_class);
  int code = 0;
  if (is_new && PMPI_Add_error_code(error_class, &code) == MPI_SUCCESS &&
      PMPI_Add_error_string(code, text.c_str()) == MPI_SUCCESS && ReadsBack(code, text)) {
    entry->second = code;
  }
  return entry->second;
}

// For a call without a communicator, MPI 3 uses the handler of MPI_COMM_WORLD and MPI 4 that of
// MPI_COMM_SELF. Programs are written for either rule.
MPI_Comm DefaultCommunicator() {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  PMPI_Comm_get_errhandler(MPI_COMM_SELF, &handler);
  const bool is_fatal = handler == MPI_ERRORS_ARE_FATAL;
  PMPI_Errhandler_free(&handler);
  return is_fatal ? MPI_COMM_WORLD : MPI_COMM_SELF;
}

}  // namespace

int Raise(MPI_Comm comm, int error_class, const char* function, const char* cause) {
  int initialized = 0;
  PMPI_Initialized(&initialized);
  // A program that uses only MPI sessions has no MPI_COMM_WORLD.
  if (!initialized) return error_class;
  int code = 0;
  try {
    code = CodeFor(error_class, std::string(function) + ": " + cause);
  } catch (const std::bad_alloc&) {
    code = error_class;
  }
  PMPI_Comm_call_errhandler(comm == MPI_COMM_NULL ? DefaultCommunicator() : comm, code);
  return code;
}

}  // namespace mapclient
