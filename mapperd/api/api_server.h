// The daemon's gRPC server, on the two unix sockets of its run folder. proto/api.proto is the API.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/rpc/stream.h"
#include "core/fabric/map.h"
#include "mapperd/api/backend.h"

namespace mapperd {

class ApiServer {
 public:
  // `backend` must outlive the server, and is called on the server's own threads. `streams`
  // are served beside the API, to every local user.
  explicit ApiServer(Backend& backend, const Streams& streams = {});

  // Listens on kApiSocket and kAdminSocket. `run_dir` must exist, and the caller must hold its
  // lock: sockets found there are replaced. `admin_group` is a group's name or number, or empty.
  // The first client finds what was published before.
  absl::Status Listen(const std::filesystem::path& run_dir, const std::string& admin_group);

  // Removes the sockets and ends every call. It waits for no client, but does wait for the Backend
  // calls that are running, so those must still be able to return.
  ~ApiServer();

  // Makes `map` the active one. Like SetCondition it only stores and wakes: any thread may call it,
  // and no client can delay it. Clients see `installed` when the condition says so of the active
  // map's epoch, so the two calls may come in either order.
  void Publish(std::shared_ptr<const Map> map, const EpochRecord& record);
  // Likewise for a map that is not in memory. `read` is called whenever a client needs it.
  using MapReader = std::function<absl::StatusOr<std::shared_ptr<const Map>>()>;
  void Publish(MapReader read, const EpochRecord& record);
  void SetCondition(DaemonStatus condition);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace mapperd
