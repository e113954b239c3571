// Keeps the last hour's history of every cable: its failures, and the error counters of its ports.
// Failures that a reboot explains are not counted. Pure: the time is passed in.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/fabric/fabric.h"
#include "core/fabric/health.h"
#include "mapperd/discovery/gmp.h"

namespace mapperd {

// Every fabric passed in must hold only what is present.
class HealthLog {
 public:
  // Records the link failures, reboots and LID changes between two fabrics.
  void NoteChange(const Fabric& before, const Fabric& after, Time now);

  // The counters to read for these switches: the switch end of each Active link, and the far end if
  // that is a host. Queries to a silent node back off: each pause is as long as the node has been
  // silent so far, up to an hour. After the pause, the node is asked about only one port, until it
  // answers.
  std::vector<CounterQuery> QueriesAt(const Fabric& fabric, std::span<const Guid> switches,
                                      Time now) const;
  // Records the result of one query. `counters` is null if no reply came.
  void NoteCounters(const Fabric& fabric, const CounterQuery& query, const PortCounters* counters,
                    Time now);

  // Returns the fabric's Health without `duplicates`. Forgets what is over an hour old.
  Health Report(const Fabric& fabric, Time now);
  // Whether, at the last Report(), more than a few ports had not yet been queried twice.
  bool is_catching_up() const { return is_catching_up_; }

 private:
  // `count` events that happened at some time between `from` and `to`.
  struct Tally {
    std::uint64_t count = 0;
    Time from{};
    Time to{};
  };
  using Tallies = std::vector<Tally>;  // Oldest first, at most one for each minute.

  struct Reading {
    std::optional<PortCounters> counters;  // The last counters received, at the time `at`.
    Time at{};
    Lid lid{};  // The LID that was queried.
    Time queried_at{};
    std::uint8_t queries = 0;  // How often the port was queried, counted up to two.
    bool is_compared = false;  // Two readings have been compared.
    bool was_down = false;     // The link has been down since `at`.
  };
  struct AgentReplies {  // Of an end port's performance management agent.
    Time answered_at{};
    Time missed_at{};
    Time silent_since{};

    // A node's ports are all queried within a second, so this is true only if none of them
    // answered.
    bool IsSilent() const { return missed_at > answered_at + std::chrono::seconds(1); }
  };
  // A cable's failures, by the source that saw them. Sources may see the same failures, so the
  // highest count is reported and not the sum.
  struct Failures {
    Tallies seen;  // By discovery.
    // Seen by discovery, but a node vanished with the link, and soon returned with no sign of a
    // reboot.
    Tallies with_node;
    std::array<Tallies, 2> counted;  // By LinkDownedCounter: the lesser end, then the other.
    bool counts_at_host = false;     // One end of the cable is a host's.
  };
  using Cable = std::pair<PortId, PortId>;  // The lesser end first.
  struct Absence {
    Time since{};
    std::vector<Cable> cables;  // Its cables to the nodes that stayed.
  };

  static void Add(Tallies& tallies, Tally tally);
  AgentReplies RepliesOf(const Fabric& fabric, PortId port) const;
  void ForgetMovedLids(const Fabric& fabric);
  void NoteFailure(const Fabric& before, const Fabric& after, const Cable& cable, Time now);
  void NoteReturn(const Node& node, Time now);
  void NoteBoot(Guid node, Time left, Time now);
  Tally Sum(const Tallies& tallies, const Cable& cable) const;  // Omits reboots.
  void Forget(const Fabric& fabric, Time before);

  absl::flat_hash_map<PortId, Reading> readings_;
  absl::flat_hash_map<PortId, AgentReplies> agents_;
  std::map<std::pair<PortId, Rise::Counter>, Tallies> rises_;
  std::map<Cable, Failures> failures_;
  absl::flat_hash_map<Guid, Absence> absences_;
  absl::flat_hash_map<Guid, Tallies> boots_;
  bool is_catching_up_ = true;
};

}  // namespace mapperd
