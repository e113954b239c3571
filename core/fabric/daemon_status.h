// What `mapctl status` and `mapctl nodes` show beyond the map: the state of this daemon, and of the
// other nodes of its cluster.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/fabric/cluster_ids.h"
#include "core/fabric/health.h"
#include "core/fabric/map.h"
#include "core/fabric/problem.h"

namespace mapperd {

struct DaemonStatus {
  std::string cluster;
  Mode mode = Mode::kObserve;
  Epoch committed{};       // Zero before the first map.
  bool installed = false;  // The switches hold the committed epoch.
  Time confirmed_at{};     // When probes last confirmed that the fabric matches the map.
  std::vector<Problem> problems;
  std::vector<std::string> notes;  // Worth knowing, but not faults.

  // Counted since the daemon started.
  std::uint64_t probes_sent = 0;
  std::uint64_t blocks_written = 0;  // LFT blocks.
  std::uint64_t blocks_mended = 0;   // LFT blocks that differed from the map when read back.

  Role role = Role::kCandidate;
  std::string coordinator;         // The coordinator's host name, or empty if none is known.
  bool leading = false;            // This daemon is the coordinator.
  bool provisional = false;        // This daemon has installed routes that are not committed.
  Epoch active{};                  // The epoch that this node's clients see.
  std::uint32_t nodes = 0;         // In this node's subtree of the agent tree, itself included.
  std::uint32_t nodes_behind = 0;  // The nodes of that subtree whose epoch is older than `active`.
  std::uint32_t children = 0;      // This node's direct children in the agent tree.
  Time credential_expires_at{};    // Zero if the daemon has no credential.
  std::shared_ptr<const Health> health;  // Null unless this daemon probes the fabric.

  friend bool operator==(const DaemonStatus&, const DaemonStatus&) = default;
};

// One node of the cluster, as the coordinator knows it.
struct NodeStatus {
  std::string name;
  Role role = Role::kAgent;
  bool is_coordinator = false;
  bool is_live = false;
  Epoch epoch{};          // The node's active epoch. Zero if it has no map, or never reported.
  std::uint64_t lag = 0;  // How many epochs the node is behind the coordinator.
  std::optional<std::chrono::milliseconds> silent_for;  // Empty if the node never reported.
  std::string release;                                  // The node's version of mapperd.
  std::uint32_t protocol = 0;  // The newest version of the tree protocol that the node speaks.
  std::string objection;       // To the last proposal that the node answered.

  friend bool operator==(const NodeStatus&, const NodeStatus&) = default;
};

}  // namespace mapperd
