// A storm of faults, planned from a seed alone.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "core/fabric/fabric.h"

namespace mapperd::test {

struct StormEvent {
  enum class Kind : std::uint8_t {
    kCut,
    kReturn,
    kReplace,  // The switch at.node gets a new GUID and a blank LFT. Its cables return one by one.
    kSlow,     // at.node takes `amount` ms for each request, until it recovers.
    kStall,    // For `amount` ms.
    kLossy,    // It loses `amount` percent, until it recovers.
    kRecover,
    kKillOpenSm,  // On the head node with the index `amount`, like the next three.
    kStartOpenSm,
    kKillDaemon,
    kStartDaemon,
  };
  Kind kind = Kind::kCut;
  PortId at;  // Switches go by their first GUIDs.
  int amount = 0;
  std::chrono::milliseconds pause{};  // Before the event.

  friend bool operator==(const StormEvent&, const StormEvent&) = default;
};

// Events after which the fabric is left to settle. By then every switch has recovered and every
// program runs.
using Burst = std::vector<StormEvent>;

struct Storm {
  std::string shape;
  Fabric fabric;
  int heads = 1;  // Nodes with a daemon and an OpenSM. Two make a cluster with a standby manager.
  std::vector<Burst> bursts;  // The last heals the fabric.
};

// Any six successive seeds cover a tree, a torus and a dragonfly, each alone and as a cluster.
Storm PlanStorm(std::uint64_t seed);

std::string Describe(const Fabric& fabric, const StormEvent& event);

}  // namespace mapperd::test
