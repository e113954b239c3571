// What the verifier finds in one set of routes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/fabric/fabric.h"
#include "core/fabric/routes.h"
#include "core/verify/trace.h"

namespace mapperd {

inline constexpr std::size_t kMaxExamples = 3;

// Switches and their out ports. Each leads to the next, and the last to the first.
using Cycle = std::vector<PortId>;

// A packet that is not known to arrive.
struct Failure {
  Guid from{};
  Destination to;
  Ending ending = Ending::kNoEntry;
  PortId at;  // The last switch that it meets, and that switch's entry.

  friend bool operator==(const Failure&, const Failure&) = default;
};

// Ordered pairs of different, present end ports.
struct Pairs {
  std::uint64_t connected = 0;    // By cables that are up. The next two are among these.
  std::uint64_t unreachable = 0;  // A packet to one of the receiver's LIDs does not arrive.
  std::uint64_t unknown = 0;      // None is known to be lost, but one meets an unread entry.
  std::vector<Failure> examples;  // Up to kMaxExamples of each kind, with different receivers.

  friend bool operator==(const Pairs&, const Pairs&) = default;
};

struct ForwardingLoop {
  Destination to;
  Cycle cycle;

  friend bool operator==(const ForwardingLoop&, const ForwardingLoop&) = default;
};

struct Report {
  Pairs hosts;   // From a host to a host.
  Pairs others;  // From or to a switch or an aggregation node.

  // Ordered pairs of present hosts that no cables connect, which is not the routes' fault.
  std::uint64_t partitioned = 0;
  std::optional<std::pair<Guid, Guid>> partition_example;

  std::uint64_t looping_destinations = 0;  // Absent ones too.
  std::vector<ForwardingLoop> loops;       // Up to kMaxExamples.

  // Empty if there is none. A forwarding loop is a credit loop too. The first is among the entries
  // that a present host's packets meet on their way to any host, even one that is absent.
  Cycle host_credit_loop;
  Cycle credit_loop;  // Among all entries of present switches.

  // No pair is unreachable or unknown, and there is no loop of either kind.
  bool Safe() const;
  // Likewise, as far as traffic from hosts to hosts can tell.
  bool SafeForHosts() const;

  friend bool operator==(const Report&, const Report&) = default;
};

// The findings for people, a line each, with examples indented below. Empty if the routes are safe
// and the hosts are all connected.
std::vector<std::string> Describe(const Fabric& fabric, const Report& report);
// "leaf1 port 3 -> spine1 port 2 -> leaf1 port 3".
std::string Describe(const Fabric& fabric, const Cycle& cycle);
// "to node7 port 1: leaf1 port 3 -> spine1 port 2 -> leaf1 port 3".
std::string Describe(const Fabric& fabric, const ForwardingLoop& loop);

}  // namespace mapperd
