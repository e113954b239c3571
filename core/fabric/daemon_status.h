#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/fabric/cluster_ids.h"
#include "core/fabric/health.h"
#include "core/fabric/map.h"

namespace mapperd {

// What the daemon knows beyond its map.
struct DaemonStatus {
  std::string cluster;
  Mode mode = Mode::kObserve;
  Epoch committed{};                  // Zero before the first map.
  bool installed = false;             // The switches hold the committed epoch.
  Time confirmed_at{};                // When the fabric last answered as the map says.
  std::vector<std::string> problems;  // What is wrong now, each with what to do about it.
  std::vector<std::string> notes;     // Worth knowing, but no fault.
  std::uint64_t probes_sent = 0;      // Since the daemon started, like the next two.
  std::uint64_t blocks_written = 0;
  std::uint64_t blocks_mended = 0;  // Found to differ from the map when read back.
  Role role = Role::kCandidate;
  std::string coordinator;               // Its host's name, or empty if this node knows of none.
  bool leading = false;                  // This daemon is the coordinator.
  bool provisional = false;              // This daemon has installed routes that are not committed.
  Epoch active{};                        // The epoch that this node's clients see.
  std::uint32_t nodes = 0;               // In the tree at and below this node.
  std::uint32_t nodes_behind = 0;        // Of those, the ones with an older epoch than `active`.
  std::uint32_t children = 0;            // Nodes that are connected straight to this one.
  Time credential_expires_at{};          // Zero with no credential.
  std::shared_ptr<const Health> health;  // Null unless this daemon probes the fabric.

  friend bool operator==(const DaemonStatus&, const DaemonStatus&) = default;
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

}  // namespace mapperd
