// What the gRPC service needs from the daemon, in plain types.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/admin_change.h"
#include "core/fabric/cluster_ids.h"
#include "core/fabric/daemon_status.h"
#include "core/fabric/map.h"

namespace mapperd {

// Any thread may call these, and they may block. A refusal is a status whose message is for the
// admin.
class Backend {
 public:
  virtual ~Backend() = default;
  // Returns once the change is committed, which is before it is installed.
  virtual absl::StatusOr<ChangeOutcome> Apply(const AdminChange& change) = 0;
  virtual absl::StatusOr<std::vector<EpochRecord>> History(std::size_t most) = 0;  // Newest first.
  virtual absl::StatusOr<Map> MapAt(Epoch epoch) = 0;
  virtual absl::StatusOr<std::vector<NodeStatus>> Nodes() = 0;  // By name.
};

}  // namespace mapperd
