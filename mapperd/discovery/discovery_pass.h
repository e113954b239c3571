// One pass over a fabric: it reads the ports that it is told to, and follows whatever differs from
// what was seen before. Discovery is the survey that is told to read everything.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "mapperd/discovery/attribute_reader.h"
#include "mapperd/discovery/dr_smp_sender.h"
#include "mapperd/discovery/fabric_editor.h"
#include "mapperd/discovery/route_finder.h"

namespace mapperd {

struct Scope {
  bool everything = false;
  std::vector<Guid> switches;      // Their ports and neighbours.
  absl::flat_hash_set<Guid> deep;  // Of those, the ones whose end ports are all read too.
  std::vector<Guid> end_ports;
  // Someone waits for the result: go by two routes, and do not wait for ports known to be mute.
  bool hurry = false;
};

// What one survey leaves for the next.
struct Lore {
  Depths depths;
  absl::flat_hash_map<PortId, PortState> mute;  // Ports that were up, with no answer behind them.
  std::map<PortId, Guid> duplicates;            // Ports that lead to a second node with one GUID.
};

class Survey {
 public:
  // `own` is our own node's NodeInfo, and `own_name` names its port. All else must outlive this.
  Survey(Pipeline& pipeline, Lore& lore, const Fabric& seen, const Scope& scope,
         const NodeInfo& own, std::string own_name);

  // Call once. Aborted if a cable moved under it, so that it has to be done again.
  absl::Status Run(const std::function<bool()>& interrupted);

  Draft& draft() { return draft_; }

 private:
  enum class Dispute : std::uint8_t { kNone, kWaiting, kHeard };
  // What this survey has learned of one port.
  struct Note {
    std::optional<PortInfo> reading;
    int exams = 0;
    bool examined = false;
    bool confirmed = false;  // NodeInfo has crossed its cable, one way or the other.
    bool deep = false;       // An adapter behind it is read even if nothing has changed.
    Dispute dispute = Dispute::kNone;
  };

  absl::Status Settle(const std::function<bool()>& interrupted);
  absl::Status Enter(const std::function<bool()>& interrupted);
  void Begin();
  void Prune();

  void Visit(Guid node);
  void Revisit(Guid node);
  void ReadOwnAdapter();
  void Examine(PortId port);
  void Reexamine(PortId port);
  void OnReading(PortId port, const PortInfo* info);
  void Identify(PortId near);
  void OnMute(PortId near);
  void OnNeighbour(PortId near, const NodeInfo& info, const DirectedRoute& route);
  void OnDoubt(Guid node, const Wear& tried);
  bool MayClaim(PortId near, const NodeInfo& info);
  bool Record(const NodeInfo& info);  // True for a node that is new, or has another shape now.
  void Unplug(PortId port);
  std::vector<PortId> PortsOf(Guid node) const;
  bool ChangedSinceSeen(PortId port);

  Pipeline& pipeline_;
  Lore& lore_;
  const Scope& scope_;
  NodeInfo own_;
  std::string own_name_;
  PortId origin_;
  Draft draft_;
  bool everything_;
  RouteFinder finder_;
  Courier courier_;
  Reader reader_;
  absl::flat_hash_map<PortId, Note> notes_;
  absl::flat_hash_set<Guid> met_;
  absl::flat_hash_set<Guid> visited_;
  absl::flat_hash_set<Guid> doubled_;  // Switches whose GUID another one has too.
  std::vector<PortId> disputed_;
};

}  // namespace mapperd
