// The interface between libmapclient and its gRPC module, libmapclient-grpc.so. Both come from the
// same build. No gRPC or Abseil type crosses this interface.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "common/mapfile/reader/map_layout.h"
#include "mapclient.h"

namespace mapclient {

// A whole map in memory. It is immutable, and successive maps share the files that have not
// changed.
struct FetchedMap {
  struct File {
    mapperd::layout::File listed;
    std::shared_ptr<const char> bytes;
  };
  using Files = std::map<mapperd::layout::FileKind, File>;

  std::string root;
  Files files;
};

// The arguments of mapc_snapshot_open_remote or mapc_watch_open_remote.
struct RemoteDaemon {
  const char* address = nullptr;
  const char* credential = nullptr;
};

// Work that runs on a thread of the module. The destructor stops the work promptly, and waits for
// it.
class RemoteTask {
 public:
  virtual ~RemoteTask() = default;
};

// Any thread may call the module. It may throw any exception that Guarded() catches.
class Module {
 public:
  // Called on the task's thread. It gets MAPC_OK with each map, MAPC_ERR_NO_MAP if the daemon has
  // none, and the cause whenever a connection fails or ends. MAPC_ERR_SYSTEM means that memory ran
  // out.
  using Listener = std::function<void(mapc_status, std::shared_ptr<const FetchedMap>)>;

  // Starts a task that follows the daemon's maps, and reconnects after any error. Files that are in
  // `held` are not fetched again.
  //   MAPC_ERR_INVALID     the address is malformed
  //   MAPC_ERR_CREDENTIAL  the credential is missing or cannot be read
  virtual mapc_status Follow(const RemoteDaemon& daemon, const FetchedMap::Files& held,
                             Listener listener, std::unique_ptr<RemoteTask>& task) const = 0;

 protected:
  ~Module() = default;
};

// The module's only exported symbol. A running job may load the module of a later release. So any
// change to the types in this file needs a new number, here and in module/module.map.
inline constexpr char kModuleEntry[] = "mapclient_module_1";
extern "C" MAPC_API const Module* mapclient_module_1();

// Loads the module from the library's own folder, and never unloads it. Returns null if the module
// is missing, or if this process was forked from a process that had called this function.
const Module* LoadModule();

}  // namespace mapclient
