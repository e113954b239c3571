// What the agent on a host reports about that host, and how reports are applied to a fabric.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/fabric/map.h"

namespace mapperd {

struct HostReport {
  struct Port {
    Guid guid{};
    std::string device;       // "mlx5_0", or empty if unknown.
    PortNum number{};         // Zero if unknown.
    std::string pci_address;  // "0000:3b:00.0", or empty if unknown.
    std::optional<std::uint16_t> numa_node;
    std::uint64_t subnet_prefix = 0;  // From its first GID, or zero if unknown.
    std::vector<PKey> keys;           // The P_Key table without its empty slots. Empty if unknown.

    friend bool operator==(const Port&, const Port&) = default;
  };
  struct Interface {
    std::string name;                    // "ib0".
    Guid port{};                         // For an IPoIB interface its port, otherwise zero.
    std::vector<std::string> addresses;  // "10.1.0.7/16" or "fd00::7/64", ascending.
    bool is_declared = false;            // The settings declare that it is on the fabric.

    friend bool operator==(const Interface&, const Interface&) = default;
  };

  std::string name;
  std::uint64_t incarnation = 0;      // Changes at each boot. Compare it only for equality.
  std::vector<Port> ports;            // On every subnet, sorted by GUID.
  std::vector<Interface> interfaces;  // Sorted by name.

  friend bool operator==(const HostReport&, const HostReport&) = default;
};

// Lets a hash table group adapters by their host's report.
template <typename H>
H AbslHashValue(H state, const AgentReport& reported) {
  if (!reported.host) return state;
  for (const HostReport::Port& port : reported.host->ports) {
    state = H::combine(std::move(state), port.guid);
  }
  return H::combine(std::move(state), reported.host->name, reported.host->incarnation);
}

// A port's state and LID as its own host sees them. The coordinator uses it only to choose where to
// probe, and never copies it into a map.
struct PortObservation {
  Guid port{};
  PortState state = PortState::kDown;
  Lid lid{};

  friend bool operator==(const PortObservation&, const PortObservation&) = default;
};

// Returns `fabric` with each report attached to the adapters that have its ports, or nothing if
// that changes nothing. An adapter that no report names keeps its current report. If several
// reports name one adapter and its current report is among them, it keeps that report, so that
// conflicting agents do not cause endless epochs. With nothing to change, the cost is one look-up
// for each port.
std::optional<Fabric> WithReports(const Fabric& fabric,
                                  std::span<const std::shared_ptr<const HostReport>> reports);

// Keeps the report from a host's previous boot from being mistaken for a current report. A link
// comes up minutes before its host can run anything. So a host that is absent in `before` and
// present in `after` has its incarnation cleared, until its agent reports again. Returns `after`
// with that change, or nothing if no host has returned.
std::optional<Fabric> WithoutStaleIncarnations(const Fabric& before, const Fabric& after);

}  // namespace mapperd
