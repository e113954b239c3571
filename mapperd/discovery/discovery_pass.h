// One pass over a fabric. It reads the ports in its scope, and follows every difference from the
// fabric that was seen before. A full discovery is a pass whose scope is everything.
//
// The pass is driven by replies. ExaminePort() reads a port's PortInfo. If the link is up,
// IdentifyPeer() reads NodeInfo through it, and OnPeerIdentified() records the cable and queues
// whatever must be read at the far end.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "mapperd/discovery/attribute_reader.h"
#include "mapperd/discovery/dr_smp_sender.h"
#include "mapperd/discovery/fabric_editor.h"
#include "mapperd/discovery/route_finder.h"

namespace mapperd {

struct DiscoveryScope {
  bool everything = false;
  std::vector<Guid> switches;      // Read their ports, and identify their neighbours.
  absl::flat_hash_set<Guid> deep;  // Those of `switches` whose end ports are all read too.
  std::vector<Guid> end_ports;
  // Set when a repair waits for the result. Switches are then tried on two routes at once, and the
  // pass does not wait for peers that are known to be silent.
  bool low_latency = false;
  ProbePriority priority = ProbePriority::kBackground;
  // Set when `seen` may be long out of date. The first switch must then answer, and the pass is
  // never cut short.
  bool starts_afresh = false;
};

// When a pass ends early. Either may be null.
struct PassLimits {
  std::function<bool()> interrupted;  // Cancels the pass.
  // If set, the pass is cut short when it is waiting only for nodes that are overdue, slow or busy,
  // and either this returns true or the pass has found a fault. It then keeps what it has read, and
  // records the rest in DiscoveryCache::unfinished.
  std::function<bool()> has_urgent_work;
};

// What one pass leaves for the next.
struct DiscoveryCache {
  struct SilentPeer {
    PortState state = PortState::kDown;  // Of the near port.
    Silence silence;
  };

  Depths depths;
  RouteHistory route_history;
  absl::flat_hash_map<PortId, SilentPeer> silent_peers;  // Ports that are up, but get no answer.
  SilentSwitches silent_switches;
  std::set<Guid> unfinished;  // Switches that must be read again, with their adapters.
  bool may_be_split = false;  // The whole fabric must be read again. See SuspectsSplit().
  // Ports that lead to a second node with a GUID that is already in use.
  std::map<PortId, Guid> duplicates;
};

class DiscoveryPass {
 public:
  // `own` is the local node's NodeInfo, and `own_name` names the local port in errors. The other
  // arguments must outlive the pass.
  DiscoveryPass(MadPipeline& pipeline, DiscoveryCache& cache, const Fabric& seen,
                const DiscoveryScope& scope, const PassLimits& limits, const NodeInfo& own,
                std::string own_name);

  // Call once. Returns Aborted if a cable moved during the pass, which must then be repeated.
  absl::Status Run();

  FabricEditor& editor() { return editor_; }

 private:
  // Whether the peer of a port contradicted the editor. See MayAcceptPeer().
  enum class Conflict : std::uint8_t { kNone, kWaiting, kRechecked };
  // What this pass has learned about one port.
  struct PortProgress {
    std::optional<PortInfo> port_info;
    int examinations = 0;
    bool examined = false;
    bool confirmed = false;  // A NodeInfo request has crossed its cable, in either direction.
    bool deep = false;       // Read an adapter behind this port even if nothing has changed.
    Conflict conflict = Conflict::kNone;
  };

  absl::Status RunUntilIdle(const std::function<bool()>& stops_waiting);
  absl::Status CheckLocalLink();
  bool IsLocalLinkUnchanged();
  bool IsCutOff() const;
  bool SuspectsSplit() const;
  absl::Status NoAnswerError() const;
  void QueueScope();
  void CutShort();
  bool KeepsCablesWhileSilent(Guid node) const;
  void RemoveUnreachable();
  void ReadOwnAdapter();
  // The other end of the port's cable, if that was up in `seen`.
  std::optional<PortId> SeenPeer(PortId port) const;
  std::vector<PortId> PortsOf(Guid node) const;
  static PortId PortZeroOf(Guid node) { return {node, PortNum{0}}; }

  // These are in discovery_pass_ports.cc.
  void VisitSwitch(Guid node);
  void RevisitSwitch(Guid node);
  void ExaminePort(PortId port);
  void ReexaminePort(PortId port);
  void OnPortInfo(PortId port, const PortInfo* info);
  void IdentifyPeer(PortId near);
  bool HasFallenBack(PortId port);
  void OnPeerSilent(PortId near);
  void OnPeerIdentified(PortId near, const NodeInfo& info, const DirectedRoute& route);
  void OnSwitchUnresponsive(Guid node, const PortPenalties& tried);
  bool MayAcceptPeer(PortId near, const NodeInfo& info);
  // Returns true if the node is new, or if its kind or number of ports has changed.
  bool RecordNode(const NodeInfo& info);
  void Unplug(PortId port);
  bool ChangedSinceSeen(PortId port);

  MadPipeline& pipeline_;
  DiscoveryCache& cache_;
  const DiscoveryScope& scope_;
  const PassLimits& limits_;
  NodeInfo own_;
  std::string own_name_;
  PortId origin_;
  FabricEditor editor_;
  bool everything_;
  RouteFinder finder_;
  DrSmpSender sender_;
  AttributeReader reader_;
  absl::flat_hash_map<PortId, PortProgress> progress_;
  absl::flat_hash_set<Guid> identified_;
  absl::flat_hash_set<Guid> visited_;
  absl::flat_hash_set<Guid> duplicated_;  // GUIDs that two switches share.
  std::vector<PortId> conflicts_;
  bool has_found_fault_ = false;  // A link that was up in `seen` has gone down since.
};

}  // namespace mapperd
