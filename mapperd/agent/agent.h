// The part of the daemon that every node runs. It keeps the node in the agent tree, stages and
// activates map files, and sends the node's reports to the coordinator. TreeNode makes the
// decisions, and Agent gives it a thread, connections and files. A standalone daemon has an Agent
// too, with no connections.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "common/base/mailbox.h"
#include "common/config/settings.h"
#include "mapperd/agent/leader_publisher.h"
#include "mapperd/agent/map_persister.h"
#include "mapperd/agent/map_source.h"
#include "mapperd/agent/membership.h"
#include "mapperd/agent/tree_status.h"
#include "mapperd/agent/tree_transport.h"
#include "mapperd/inventory/inventory.h"

namespace mapperd {

// Any thread may call the public methods. Most of them post a task to the agent's own thread.
class Agent final : private TreeIo {
 public:
  struct Parts {
    const Settings& settings;
    Keyring* keyring = nullptr;  // Null for a standalone daemon.
    StatusRegistry& registry;
    MapSource& source;  // Gets each active file set, and is served on the TCP port.
    std::unique_ptr<MapFileStore> store;
    bool saves = false;  // Keeps a copy of the map in state_dir.
    Connections::PeerClusterHandler* peer_clusters = nullptr;  // Serves peer clusters until Stop().
  };

  // These run on the agent's thread and must not block.
  struct Listeners {
    // A map from another node has become active, or its `installed` has changed.
    std::function<void(std::shared_ptr<const MapFileSet>, const EpochRecord&, bool installed)>
        on_map;
    // Only while this node leads: how many node reports have changed, and the port states in them.
    std::function<void(std::size_t, const std::vector<PortObservation>&)> on_reports;
    // A node has sent a signed commit notice whose epoch is later than the coordinator's.
    std::function<void(Epoch, Time changed_at)> on_later_epoch;
    // The RequestRouter's events. A reply is passed on only if it comes from the current parent.
    std::function<void(bool is_leading)> on_leading;
    std::function<void(std::optional<ConnectionId> parent)> on_parent;
    std::function<void(ConnectionId child, Role, ForwardedRequest)> on_request;
    std::function<void(ForwardedReply)> on_reply;
    // Only while this node leads: the live nodes' packed port names, whenever they may have
    // changed.
    std::function<void(std::vector<Bytes>)> on_port_names;
    // Whether the daemon's other threads are alive. If not, systemd's watchdog is not reset.
    std::function<bool()> is_healthy;
  };

  explicit Agent(Parts parts);
  ~Agent() override { Stop(); }

  // Listens on the TCP port, if the daemon has a credential. Before it returns, it calls on_map for
  // the map that was active before the restart.
  absl::Status Start(Listeners listeners);
  void Stop();  // Every later call fails or does nothing.

  // Says whether this node is the coordinator. Also call it with false when leadership passes from
  // one other node to another, so that this node looks for the new coordinator.
  void SetLeading(bool is_leading);
  void Report(const Inventory& inventory);
  void ReportPortNames(std::string packed_names);
  void NoteNewProblems();  // Call it when the problems in the StatusRegistry have changed.

  // Sends an encoded request or reply to the parent or to a child. Does not wait.
  void SendToNode(ConnectionId to, std::string bytes);

  // Empty unless this node leads.
  std::vector<NodeStatus> Nodes(const Map& map) const { return members_.Nodes(map, Clock::now()); }

  // Proposes a map and waits for the answers, as AwaitRound says. Only for the coordinator's
  // thread.
  Round::Result RunRound(const RoundRequest& request, EpochRecord& record,
                         std::set<Guid>& disputed);
  // Makes a committed map the active map on every node, and returns once it is active on this node.
  // Returns false if this node no longer leads, or has a later epoch.
  bool Announce(std::shared_ptr<const Map> map, const EpochRecord& record, bool installed);
  // The reports of the live nodes.
  std::vector<std::shared_ptr<const HostReport>> Reports() const { return members_.Reports(); }

 private:
  using Task = std::function<void()>;

  std::shared_ptr<const Credential> credential() const {
    return keyring_ ? keyring_->current() : nullptr;
  }
  std::optional<Time> TrustedTime() const;
  void Post(Task task);
  TreeTransport::Listeners TransportListeners();

  // The methods from here on run on the agent's thread.
  void Run(const std::stop_token& stop);
  void UpdateMembership(Clock::time_point now);
  void RunPeriodicWork(Clock::time_point now);
  void SendNodeReport();
  void OnReceived(ConnectionId connection, Received received);
  void ProveLaterEpochIfAhead(const CommitNotice& notice);
  void NoteParent();
  // Passes another node's map on to the daemon's other parts.
  void Publish(const CommitNotice& notice, bool installed);

  // TreeIo.
  ConnectionId Dial(const std::string& address) override { return transport_->Dial(address); }
  void Send(ConnectionId to, const Message& message) override { transport_->Send(to, message); }
  void Close(ConnectionId connection) override { transport_->Close(connection); }
  absl::Status Stage(const Patch& patch) override;
  void KeepOnly(std::span<const ShortDigest> file_sets) override;
  absl::StatusOr<Patch> FullPatch(ShortDigest file_set) override;
  std::optional<Objection> Check(ShortDigest file_set) override;
  absl::Status Activate(const std::shared_ptr<const CommitNotice>& notice) override;

  const Settings settings_;
  Keyring* const keyring_;
  const Role role_;
  StatusRegistry& registry_;
  MapSource& source_;
  Connections::PeerClusterHandler* const peer_clusters_;
  Listeners listeners_;
  Mailbox<std::vector<Task>> mailbox_;
  bool is_stopped_ = false;                  // Guarded by the mailbox's lock.
  std::atomic<Time> cluster_time_ = Time();  // From the last commit notice. Zero if unknown.
  Membership members_;
  Clock::time_point rounds_since_ = kNever;  // Only the coordinator's thread uses it.

  // Only the agent's thread uses these.
  const std::unique_ptr<MapFileStore> store_;
  std::map<ShortDigest, std::shared_ptr<const MapFileSet>> staged_;  // Includes the active one.
  // Cached, because children tend to fetch at the same time.
  std::optional<Patch> last_full_patch_;
  TreeStatus tree_status_;
  std::optional<ConnectionId> noted_parent_;  // What on_parent was last told.
  std::optional<TreeTransport> transport_;    // Not set for a standalone daemon.
  std::optional<TreeNode> tree_node_;
  std::optional<LeaderPublisher> leader_publisher_;  // Set while this node leads.
  std::optional<MapPersister> persister_;            // Set if Parts::saves is true.
  NodeReport node_report_;
  std::uint64_t members_version_ = 0;  // The TreeNode's version that members_ reflects.
  std::pair<Digest, bool> published_;  // What on_map was last told: the map, and `installed`.
  bool should_trim_ = false;           // Large buffers were freed since the last malloc_trim().

  std::jthread thread_;
};

}  // namespace mapperd
