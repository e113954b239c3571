// The other side of the Server, for programs that may load gRPC.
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
  EpochRecord record;  // Its epoch is zero before the first map.
  bool installed = false;

  friend bool operator==(const WatchEvent&, const WatchEvent&) = default;
};

// Every error's message says what to do. Unavailable means that there is no daemon, or no longer.
class Client {
 public:
  using Deadline = std::chrono::system_clock::time_point;
  enum class Role { kWatcher, kReader, kAdmin };

  // A reader uses the admin socket too if it may, since other users cannot crowd that one. A
  // watcher stays long, so it leaves that socket's few places to others. Every call fails with
  // DeadlineExceeded once `deadline` has passed.
  static absl::StatusOr<Client> Connect(const std::filesystem::path& run_dir, Role role,
                                        Deadline deadline);

  absl::StatusOr<v1::GetStatusResponse> GetStatus() const;
  absl::StatusOr<Map> GetMap(Epoch epoch = {}) const;  // Zero for the active one.
  absl::StatusOr<std::vector<EpochRecord>> GetHistory(std::uint32_t most) const;
  absl::StatusOr<std::vector<NodeStatus>> GetNodes() const;
  absl::StatusOr<Health> GetHealth() const;  // FailedPrecondition unless this daemon probes.
  absl::StatusOr<ChangeOutcome> Apply(const AdminChange& change) const;
  // Succeeds when `take` returns false.
  absl::Status Watch(const std::function<bool(const WatchEvent&)>& take) const;

 private:
  struct Connection;
  explicit Client(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  std::shared_ptr<Connection> connection_;
};

}  // namespace mapperd
