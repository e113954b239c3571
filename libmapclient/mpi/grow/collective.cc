#include "libmapclient/mpi/grow/collective.h"

#include <unistd.h>

#include <array>
#include <thread>

#include "mapclient_mpi.h"

namespace mapclient::grow {
namespace {

using namespace std::chrono_literals;

std::string ErrorText(int error) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int size = 0;
  MPI_Error_string(error, text.data(), &size);
  return text.data();
}

// Sets MPI_ERRORS_RETURN on a communicator until the end of the scope. A call that has no
// communicator reports its errors on MPI_COMM_WORLD in MPI 3, and on MPI_COMM_SELF in MPI 4.
class ScopedErrorsReturn {
 public:
  explicit ScopedErrorsReturn(MPI_Comm comm) : comm_(comm) {
    MPI_Comm_get_errhandler(comm_, &before_);
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
  }
  ~ScopedErrorsReturn() {
    MPI_Comm_set_errhandler(comm_, before_);
    MPI_Errhandler_free(&before_);
  }

 private:
  MPI_Comm comm_;
  MPI_Errhandler before_ = MPI_ERRHANDLER_NULL;
};

// These MPI releases would crash or hang instead of returning an error.
void RefuseUnsupportedMpi() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int size = 0;
  MPI_Get_library_version(text.data(), &size);
  const Words words = Split(text.data(), " \t\n,");
  if (words.size() < 3) return;
  const std::string& version = words[2];
  if (words[0] == "Open" && version.size() > 2 && version[1] <= '4' && version[2] == '.') {
    throw GrowError(MAPC_GROW_ERR_UNSUPPORTED,
                    "Open MPI " + version +
                        " cannot connect jobs of several nodes, or release a node: use MPICH 5");
  }
  if (words[0] == "MPICH" && version.starts_with("4.0")) {
    throw GrowError(MAPC_GROW_ERR_UNSUPPORTED,
                    "MPICH " + version + " cannot spawn or open ports: use MPICH 5");
  }
}

}  // namespace

void CheckMpi(int error) {
  if (error != MPI_SUCCESS)
    throw GrowError(MAPC_GROW_ERR_SYSTEM, "MPI failed: " + ErrorText(error));
}

GrowError CurrentError() {
  try {
    throw;
  } catch (const GrowError& failure) {
    return failure;
  } catch (const std::exception& error) {
    return {MAPC_GROW_ERR_SYSTEM, error.what()};
  }
}

Communicator::Communicator(MPI_Comm comm) {
  int is_inter = 0;
  if (comm != MPI_COMM_NULL) CheckMpi(MPI_Comm_test_inter(comm, &is_inter));
  if (comm == MPI_COMM_NULL || is_inter) {
    throw GrowError(MAPC_GROW_ERR_INVALID, "a request needs an intracommunicator");
  }
  CheckMpi(MPI_Comm_dup(comm, &comm_));
  MPI_Comm_get_errhandler(comm_, &handler_);
  MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
  MPI_Comm_rank(comm_, &rank_);
  MPI_Comm_size(comm_, &size_);
}

Communicator::~Communicator() {
  MPI_Errhandler_free(&handler_);
  MPI_Comm_free(&comm_);
}

int Communicator::RunOnRoot(const std::function<int()>& step, Wait wait) const {
  int result = 0;  // A negative value is a negated mapc_grow_status.
  std::string why;
  try {
    if (is_root()) result = step();
  } catch (const std::exception&) {
    const GrowError failure = CurrentError();
    result = -failure.status;
    why = failure.what();
  }
  if (wait == Wait::kSleep) {
    MPI_Request barrier = MPI_REQUEST_NULL;
    CheckMpi(MPI_Ibarrier(comm_, &barrier));
    for (int done = 0; !done; std::this_thread::sleep_for(2ms)) {
      CheckMpi(MPI_Test(&barrier, &done, MPI_STATUS_IGNORE));
    }
  }
  CheckMpi(MPI_Bcast(&result, 1, MPI_INT, 0, comm_));
  if (result >= 0) return result;
  std::array<char, 1024> text{};
  why.copy(text.data(), text.size() - 1);
  CheckMpi(MPI_Bcast(text.data(), text.size(), MPI_CHAR, 0, comm_));
  throw GrowError(static_cast<mapc_grow_status>(-result), text.data());
}

Words Communicator::GatherHosts() const {
  using Name = std::array<char, 256>;
  Name own{};
  if (mapc_mpi_full_name(own.data(), own.size()) != MAPC_OK)
    gethostname(own.data(), own.size() - 1);
  std::vector<Name> names(is_root() ? size_ : 0);
  CheckMpi(MPI_Gather(&own, sizeof own, MPI_CHAR, names.data(), sizeof own, MPI_CHAR, 0, comm_));
  Words hosts;
  for (const Name& name : names) hosts.emplace_back(name.data());
  return hosts;
}

MPI_Comm Communicator::Merge(MPI_Comm intercomm, bool is_companion) const {
  MPI_Comm all = MPI_COMM_NULL;
  MPI_Comm_set_errhandler(intercomm, MPI_ERRORS_RETURN);
  CheckMpi(MPI_Intercomm_merge(intercomm, is_companion, &all));
  MPI_Comm_set_errhandler(all, handler_);
  return all;
}

Info::Info(const char* key, const std::string& value) {
  MPI_Info_create(&info_);
  MPI_Info_set(info_, key, value.c_str());
}

std::string OpenPort() {
  RefuseUnsupportedMpi();
  const ScopedErrorsReturn world(MPI_COMM_WORLD), self(MPI_COMM_SELF);
  std::array<char, MPI_MAX_PORT_NAME> port{};
  const int error = MPI_Open_port(MPI_INFO_NULL, port.data());
  if (error == MPI_SUCCESS) return port.data();
  throw GrowError(
      MAPC_GROW_ERR_UNSUPPORTED,
      "MPI cannot open a port; MPICH may need MPIR_CVAR_CH4_NETMOD=ofi. " + ErrorText(error));
}

}  // namespace mapclient::grow
