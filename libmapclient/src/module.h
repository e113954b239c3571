// What libmapclient and its gRPC module know of each other. Both come from one build, and no type
// of gRPC's or Abseil's crosses between them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "common/mapfile/reader/map_layout.h"
#include "mapclient.h"

namespace mapclient {

// A whole map in memory, which never changes. Maps share the files that they have in common.
struct FetchedMap {
  struct File {
    mapperd::layout::File listed;
    std::shared_ptr<const char> bytes;
  };
  using Files = std::map<mapperd::layout::FileKind, File>;

  std::string root;
  Files files;
};

// As the caller of the C API gave them.
struct RemoteDaemon {
  const char* address = nullptr;
  const char* credential = nullptr;
};

// Work on a thread of the module's. Destroying it ends that promptly, and waits for it.
class RemoteTask {
 public:
  virtual ~RemoteTask() = default;
};

// Any thread may call it. It may throw what Guarded() catches.
class Module {
 public:
  // Called on the task's thread: with MAPC_OK and each map, with MAPC_ERR_NO_MAP, and with the
  // cause each time that a connection fails or ends. MAPC_ERR_SYSTEM means a lack of memory.
  using Listener = std::function<void(mapc_status, std::shared_ptr<const FetchedMap>)>;

  // Follows the daemon's maps, and connects again after any error. What is in `held` is not
  // fetched.
  //   MAPC_ERR_INVALID, MAPC_ERR_CREDENTIAL
  virtual mapc_status Follow(const RemoteDaemon& daemon, const FetchedMap::Files& held,
                             Listener listener, std::unique_ptr<RemoteTask>& task) const = 0;

 protected:
  ~Module() = default;
};

// The module's one symbol. A job may outlive an upgrade, so any change to this file takes a new
// number, here and in module/module.map.
inline constexpr char kModuleEntry[] = "mapclient_module_1";
extern "C" MAPC_API const Module* mapclient_module_1();

// The module from the library's own folder, which then stays loaded. Null if it is not there, or
// if this process is the child of one that had asked for it.
const Module* LoadModule();

}  // namespace mapclient
