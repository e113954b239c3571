// The daemon's gRPC server, on the two unix sockets of its run folder. proto/api.proto is the API.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/rpc/stream.h"
#include "core/fabric/admin_change.h"
#include "core/fabric/cluster_ids.h"
#include "core/fabric/daemon_status.h"
#include "core/fabric/map.h"

namespace mapperd {

// What the ApiServer needs from the rest of the daemon, in plain types.
//
// Any thread may call any method, and the methods may block. An error's message is for the admin.
class Backend {
 public:
  virtual ~Backend() = default;
  // Returns once the change is committed, which is before it is installed.
  virtual absl::StatusOr<ChangeOutcome> Apply(const AdminChange& change) = 0;
  // Returns up to `max_records` records, newest first.
  virtual absl::StatusOr<std::vector<EpochRecord>> History(std::size_t max_records) = 0;
  virtual absl::StatusOr<Map> MapAt(Epoch epoch) = 0;
  virtual absl::StatusOr<std::vector<NodeStatus>> Nodes() = 0;  // Sorted by name.
};

class ApiServer {
 public:
  using MapReader = std::function<absl::StatusOr<std::shared_ptr<const Map>>()>;

  // `backend` must outlive the server, and is called on the server's own threads. `streams` are
  // served beside the API, to every local user.
  explicit ApiServer(Backend& backend, const Streams& streams = {});

  // Removes the sockets and ends every call. It waits for no client. It does wait for Backend calls
  // that are running, so those must still be able to return.
  ~ApiServer();

  // Listens on kApiSocket and kAdminSocket. `run_dir` must exist, and the caller must hold its
  // lock, because existing sockets are replaced. `admin_group` is a group's name or number, or is
  // empty. Even the first client sees whatever was published before this call.
  absl::Status Listen(const std::filesystem::path& run_dir, const std::string& admin_group);

  // Any thread may call the methods below. They only store their argument and wake the watchers, so
  // no client can delay them. Clients see `installed` when the daemon's status says that the active
  // map's epoch is installed, so a map and its status may arrive in either order.

  // Makes `map` the active map, unless a later epoch of the same cluster is active already. That
  // can happen when a deposed coordinator publishes its last map after its agent has received the
  // successor's. Another cluster's map is accepted at any epoch.
  void Publish(const std::shared_ptr<const Map>& map, EpochRecord record);
  // The same for a map that is not in memory. `read` is called whenever a client needs the map.
  void Publish(MapReader read, const std::string& cluster, const EpochRecord& record);
  void SetStatus(DaemonStatus daemon_status);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace mapperd
