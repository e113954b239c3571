// What the gRPC service needs from the daemon, in plain types.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mapperd/agreement/ids.h"
#include "mapperd/fabric/map.h"
#include "mapperd/host/condition.h"

namespace mapperd {

// An admin's request.
struct Change {
  enum class Kind { kDrain, kUndrain, kFreeze, kThaw, kRebalance, kRollback };
  Kind kind = Kind::kFreeze;
  std::vector<PortId> links;  // To drain or undrain, each by either end.
  std::vector<Guid> nodes;    // Likewise: switches, and hosts' adapters.
  Epoch epoch{};              // To roll back to.
  bool dry_run = false;
  bool force = false;  // Go on where no order of writes is safe.
};

// What a change did, or would do.
struct Outcome {
  // The epoch that holds the change: the present one if there was nothing to do or on a dry run.
  Epoch epoch{};
  bool changed = false;  // Whether it makes a new epoch, or would.
  Disturbance routes;
  std::uint32_t waves = 0;
  std::uint64_t entries = 0;  // Table entries that change.
  std::uint64_t paused = 0;   // Of those, entries of working host routes that go blank meanwhile.
  double balance_before = 0;  // The "random" score.
  double balance_after = 0;
};

// One node of the cluster, as the coordinator knows it.
struct NodeStatus {
  std::string name;
  Role role = Role::kAgent;
  bool is_coordinator = false;
  bool is_live = false;
  Epoch epoch{};  // Its active one. Zero if it has none, or was never heard from.
  std::uint64_t lag = 0;
  std::optional<std::chrono::milliseconds> silent_for;  // Nothing if it was never heard from.
  std::string release;
  std::uint32_t protocol = 0;
  std::string objection;  // To the last proposal that it answered.

  friend bool operator==(const NodeStatus&, const NodeStatus&) = default;
};

// Any thread may call these, and they may block. A refusal is a status whose message is for the
// admin.
class Backend {
 public:
  virtual ~Backend() = default;
  // Returns once the change is committed, which is before it is installed.
  virtual absl::StatusOr<Outcome> Apply(const Change& change) = 0;
  virtual absl::StatusOr<std::vector<EpochRecord>> History(std::size_t most) = 0;  // Newest first.
  virtual absl::StatusOr<Map> MapAt(Epoch epoch) = 0;
  virtual absl::StatusOr<std::vector<NodeStatus>> Nodes() = 0;  // By name.
};

}  // namespace mapperd
