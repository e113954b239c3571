// What the verifier finds in one set of routes, and in a transition between two.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/fabric/fabric.h"
#include "core/fabric/routes.h"
#include "core/verify/multicast_report.h"
#include "core/verify/trace.h"

namespace mapperd {

inline constexpr std::size_t kMaxExamples = 3;

// A cycle of switches and their exit ports. Each leads to the next, and the last to the first.
using Cycle = std::vector<PortId>;

// A packet that is not known to arrive.
struct Failure {
  Guid from{};
  Destination to;
  Ending ending = Ending::kNoEntry;
  PortId at;  // The last switch that the packet reaches, and that switch's entry.

  friend bool operator==(const Failure&, const Failure&) = default;
};

// Counts of ordered pairs of distinct, present end ports.
struct Pairs {
  std::uint64_t connected = 0;    // By links that are up. Includes `unreachable` and `unknown`.
  std::uint64_t unreachable = 0;  // A packet to one of the receiver's LIDs does not arrive.
  std::uint64_t unknown = 0;      // No packet is known to be lost, but one meets an unread entry.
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

  std::uint64_t looping_destinations = 0;  // Includes absent destinations.
  std::vector<ForwardingLoop> loops;       // Up to kMaxExamples.

  // A credit loop, or empty if there is none. A forwarding loop is a credit loop too.
  // `host_credit_loop` considers only the entries that packets from present hosts meet on their way
  // to any host, even an absent one. `credit_loop` considers all the entries of present switches.
  Cycle host_credit_loop;
  Cycle credit_loop;

  std::optional<MulticastReport> multicast;  // Set only if multicast trees were checked.

  // No pair is unreachable or unknown, and the unicast routes have no loop of either kind.
  bool Safe() const;
  // Like Safe(), but only for traffic from hosts to hosts.
  bool SafeForHosts() const;

  friend bool operator==(const Report&, const Report&) = default;
};

// The findings for people to read, one on each line, with examples indented below. Empty if the
// routes are safe and all hosts are connected.
std::vector<std::string> Describe(const Fabric& fabric, const Report& report);
// "leaf1 port 3 -> spine1 port 2 -> leaf1 port 3".
std::string Describe(const Fabric& fabric, const Cycle& cycle);
// "to node7 port 1: leaf1 port 3 -> spine1 port 2 -> leaf1 port 3".
std::string Describe(const Fabric& fabric, const ForwardingLoop& loop);

struct WaveReport {
  // A forwarding loop that can form while only some of the wave's writes have landed. The loop
  // passes through an entry that the wave writes.
  std::optional<ForwardingLoop> loop;
  // A credit loop among the old and new entries together, through a channel that was on no credit
  // loop before the wave. Empty if there is none.
  Cycle credit_loop;
  // Ordered pairs of present hosts whose route delivers before the wave, but not in some mixture.
  // Only Active links deliver. Routes from or to switches and aggregation nodes may pause, and are
  // not counted.
  std::uint64_t dropped = 0;

  friend bool operator==(const WaveReport&, const WaveReport&) = default;
};

// The findings for a change from one set of routes to another. The writes come in waves. Within a
// wave any subset of the writes may have landed, and the next wave starts when all have.
struct Transition {
  // If multicast trees were checked: a credit loop that they close before the first wave.
  Cycle multicast_credit_loop;
  std::vector<WaveReport> waves;
  Routes routes;  // After the last wave.
  Report report;  // On those routes.

  bool AddsNoLoop() const;
  std::uint64_t Dropped() const;  // The sum over the waves.
  // Covers only the waves. `report` says whether the final routes are safe.
  bool Safe() const { return AddsNoLoop() && Dropped() == 0; }
};

// What is wrong with the waves, one finding on each line. Empty if the transition is safe.
std::vector<std::string> Describe(const Fabric& fabric, const Transition& transition);

}  // namespace mapperd
