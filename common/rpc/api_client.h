// A client of the daemon's API on its unix sockets, for programs that may load gRPC.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/admin_change.h"
#include "core/fabric/daemon_status.h"
#include "core/fabric/map.h"

namespace mapperd {

namespace v1 {
class GetStatusResponse;
}

struct WatchEvent {
  EpochRecord record;  // The epoch is zero before the first map.
  bool installed = false;

  friend bool operator==(const WatchEvent&, const WatchEvent&) = default;
};

// Every error's message says what to do. Unavailable means that no daemon is running, or that the
// daemon has closed the connection.
class ApiClient {
 public:
  using Deadline = std::chrono::system_clock::time_point;
  enum class Role { kWatcher, kReader, kAdmin };

  // A reader prefers the admin socket if it has access, because other users cannot overload that
  // socket. A watcher stays connected for long, so it leaves the admin socket's few slots free.
  // Every call fails with DeadlineExceeded once `deadline` has passed.
  static absl::StatusOr<ApiClient> Connect(const std::filesystem::path& run_dir, Role role,
                                           Deadline deadline);

  absl::StatusOr<v1::GetStatusResponse> GetStatus() const;
  absl::StatusOr<Map> GetMap(Epoch epoch = {}) const;  // Zero means the active epoch.
  absl::StatusOr<std::vector<EpochRecord>> GetHistory(std::uint32_t max_records) const;
  absl::StatusOr<std::vector<NodeStatus>> GetNodes() const;
  absl::StatusOr<Health> GetHealth() const;  // FailedPrecondition unless this daemon probes.
  absl::StatusOr<ChangeOutcome> Apply(const AdminChange& change) const;
  // Passes the current state and then each change to `on_event`. Stops, and returns OK, when
  // `on_event` returns false.
  absl::Status Watch(const std::function<bool(const WatchEvent&)>& on_event) const;

 private:
  struct Connection;
  explicit ApiClient(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  std::shared_ptr<Connection> connection_;
};

}  // namespace mapperd
