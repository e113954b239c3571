// The last hour of every cable: its failures, and its ports' error counters. Pure.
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

// The fabrics that it is given hold only what is present.
class HealthLog {
 public:
  // Takes note of the links that have gone down, of reboots and of new LIDs.
  void NoteChange(const Fabric& before, const Fabric& after, Time now);

  // The counters to read for these switches: those of their Active links, at their own ends and
  // at hosts'. A node that answers nothing is left alone for as long as it has been silent, up to
  // an hour, and then asked for one port.
  std::vector<CounterQuery> QueriesAt(const Fabric& fabric, std::span<const Guid> switches,
                                      Time now) const;
  // `counters` is null if no answer came.
  void NoteCounters(const Fabric& fabric, const CounterQuery& query, const PortCounters* counters,
                    Time now);

  // All but the duplicates. Forgets what is older than an hour.
  Health Report(const Fabric& fabric, Time now);
  // At the last report, more than a few ports had not been asked twice.
  bool is_catching_up() const { return is_catching_up_; }

 private:
  // So many events, at some time from `from` to `to`.
  struct Tally {
    std::uint64_t count = 0;
    Time from{};
    Time to{};
  };
  using Tallies = std::vector<Tally>;  // By time, with at most one for each minute.

  struct Reading {
    std::optional<PortCounters> counters;  // The last that came, at this time.
    Time at{};
    Lid lid{};  // Where it was asked.
    Time asked_at{};
    std::uint8_t asks = 0;  // Up to two.
    bool is_compared = false;
    bool was_down = false;  // Since then.
  };
  struct Contact {  // With an end port's agent for counters.
    Time answered_at{};
    Time missed_at{};
    Time silent_since{};

    bool IsSilent() const;
  };
  // Each source may see the same failures, so the one that saw the most counts.
  struct Failures {
    Tallies seen;
    Tallies with_node;  // Seen, but a node went too, and was soon back with no sign of a reboot.
    std::array<Tallies, 2> counted;  // By LinkDowned, at the lesser end and at the other.
    bool counts_at_host = false;     // One of those ends is a host's.
  };
  using Cable = std::pair<PortId, PortId>;  // The lesser end first.
  struct Absence {
    Time since{};
    std::vector<Cable> cables;  // To the nodes that stayed.
  };

  static void Add(Tallies& tallies, Tally tally);
  Contact ContactFor(const Fabric& fabric, PortId port) const;
  void DisownMovedLids(const Fabric& fabric);
  void NoteFailure(const Fabric& before, const Fabric& after, const Cable& cable, Time now);
  void NoteReturn(const Node& node, Time now);
  void NoteBoot(Guid node, Time left, Time now);
  Tally Sum(const Tallies& tallies, const Cable& cable) const;  // Leaves out reboots.
  void Forget(const Fabric& fabric, Time before);

  absl::flat_hash_map<PortId, Reading> readings_;
  absl::flat_hash_map<PortId, Contact> contacts_;
  std::map<std::pair<PortId, Rise::Counter>, Tallies> rises_;
  std::map<Cable, Failures> failures_;
  absl::flat_hash_map<Guid, Absence> absences_;
  absl::flat_hash_map<Guid, Tallies> boots_;
  bool is_catching_up_ = true;
};

}  // namespace mapperd
