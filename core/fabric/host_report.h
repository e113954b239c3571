// What a host's own agent says of it.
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
    std::uint64_t subnet_prefix = 0;  // Of its first GID, or zero if unknown.
    std::vector<PKey> keys;           // Its P_Key table less the blanks, or empty if unknown.

    friend bool operator==(const Port&, const Port&) = default;
  };
  struct Interface {
    std::string name;                    // "ib0".
    Guid port{};                         // The port under an IPoIB interface, else zero.
    std::vector<std::string> addresses;  // "10.1.0.7/16" or "fd00::7/64", ascending.
    bool is_declared = false;            // The settings say that it is on the fabric.

    friend bool operator==(const Interface&, const Interface&) = default;
  };

  std::string name;
  std::uint64_t incarnation = 0;      // Changes at each boot. Only equality has a meaning.
  std::vector<Port> ports;            // Of every subnet, by GUID.
  std::vector<Interface> interfaces;  // By name.

  friend bool operator==(const HostReport&, const HostReport&) = default;
};

// Lets adapters be grouped by what is reported of them.
template <typename H>
H AbslHashValue(H state, const Reported& reported) {
  if (!reported.host) return state;
  for (const HostReport::Port& port : reported.host->ports) {
    state = H::combine(std::move(state), port.guid);
  }
  return H::combine(std::move(state), reported.host->name, reported.host->incarnation);
}

// A port as its own host sees it now. It says where to probe, and never goes into a map.
struct PortObservation {
  Guid port{};
  PortState state = PortState::kDown;
  Lid lid{};

  friend bool operator==(const PortObservation&, const PortObservation&) = default;
};

// Returns `fabric` with each report on the adapters that have its ports, or nothing if that changes
// nothing. An adapter that no report names keeps the one that it has. Where several name one
// adapter, it keeps its own if that is among them, so that rivals cause no stream of epochs. Costs
// one look-up for each port when there is nothing to do.
std::optional<Fabric> WithReports(const Fabric& fabric,
                                  std::span<const std::shared_ptr<const HostReport>> reports);

}  // namespace mapperd
