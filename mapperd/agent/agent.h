// What every node runs: its place in the tree, its editions, and its reports. It is the shell
// around a TreeNode. A daemon that is alone has one too, with no links.
#pragma once

#include <functional>
#include <memory>

#include "common/config/settings.h"
#include "common/mapfile/map_file_store.h"
#include "common/rpc/connections.h"
#include "core/fabric/daemon_status.h"
#include "mapperd/agent/map_source.h"
#include "mapperd/agent/quorum.h"
#include "mapperd/agent/tree_codec.h"
#include "mapperd/inventory/inventory.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// Has a thread of its own. Any thread may call it.
class Agent : public Quorum {
 public:
  using Done = std::function<void(absl::StatusOr<std::string>)>;

  struct Parts {
    const Settings& settings;
    Keyring* keyring = nullptr;  // Null for a daemon that is alone.
    StatusRegistry& registry;
    MapSource& source;  // Is given each active edition, and served on the TCP port.
    std::unique_ptr<MapFileStore> shelf;
    bool saves = false;                       // Keeps a copy of the map in state_dir.
    Connections::Foreign* foreign = nullptr;  // Gets the links with peer clusters, until Stop().
  };

  // Called on the agent's thread, and must not block, but for the last.
  struct Listeners {
    // Another node's map has become active, or what is said of it has changed.
    std::function<void(std::shared_ptr<const MapFileSet>, const EpochRecord&, bool installed)>
        on_map;
    // While it leads: how many nodes have said something new, and what they see of their ports.
    std::function<void(std::size_t, const std::vector<PortObservation>&)> on_reports;
    // A node has proved a later epoch than the coordinator's.
    std::function<void(Epoch, Time changed_at)> on_later_epoch;
    // While it leads: a petition, whose `done` any thread may call; and the live nodes' holdings,
    // whenever they may have changed. The first of a term comes after on_lead.
    std::function<void(const std::string&, const Done&)> on_petition;
    std::function<void()> on_lead;
    std::function<void(const std::vector<Bytes>&)> on_holdings;
    std::function<bool()> is_healthy;  // The watchdog is fed only while the other threads are too.
    std::function<absl::StatusOr<std::string>(const ForwardedRequest&)> serve;  // On other threads.
  };

  static std::unique_ptr<Agent> Create(Parts parts);

  // Listens, if it has a credential, and has called on_map for the map from before the restart.
  virtual absl::Status Start(Listeners listeners) = 0;
  virtual void Stop() = 0;  // Every later call fails or does nothing.

  virtual void SetLeading(bool is_leading) = 0;  // False also when the lead passes between others.
  virtual void Report(const Inventory& inventory) = 0;
  virtual void ReportHoldings(std::string holdings) = 0;
  virtual void NoteNewProblems() = 0;  // On the board.

  // Waits for the nearest node above that can answer.
  virtual absl::StatusOr<std::string> Ask(ForwardedRequest errand) = 0;
  // Does not wait. `done` must not block, and may never be called if the agent stops.
  virtual void Ask(ForwardedRequest errand, Done done) = 0;

  virtual std::vector<NodeStatus> Nodes(const Map& map) const = 0;  // While it leads.
};

}  // namespace mapperd
