// What the ApiServer needs from the rest of the daemon, in plain types.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/admin_change.h"
#include "core/fabric/cluster_ids.h"
#include "core/fabric/daemon_status.h"
#include "core/fabric/map.h"

namespace mapperd {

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

}  // namespace mapperd
