// Encodes and decodes the general management packets (GMPs) that mapperd uses, which are
// LID-routed: port counters (IBA volume 1, 16.1), and the notices of the subnet administrator (SA;
// 13.4.11 and 15). Callers see only host byte order.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "core/fabric/health.h"
#include "mapperd/discovery/smp.h"

namespace mapperd {

struct PortCounters {
  // The value at which each of `errors` saturates. It stays there until someone clears it.
  static constexpr std::array<std::uint16_t, 7> kMaxValues = {0xffff, 0xff,   0xffff, 0xf,
                                                              0xf,    0xffff, 0xffff};

  std::array<std::uint16_t, kMaxValues.size()> errors{};  // Indexed by Rise::Counter.
  std::uint8_t link_downed = 0;
};

// A port whose counters are wanted, and the LID to ask. For any port of a switch, that is the LID
// of port 0.
struct CounterQuery {
  PortId port;
  Lid lid{};
};

Datagram EncodeCountersGet(PortNum port);
// Returns nothing if the reply holds another port's counters.
std::optional<PortCounters> DecodeCounters(Payload payload, PortNum port);

// Returns where to send a request again that went to `asked` and was redirected. The reply then
// holds a ClassPortInfo. Returns nothing if the new address needs a GID or another partition.
std::optional<MadAddress> DecodeRedirection(Payload class_port_info, const MadAddress& asked);

// A trap that the SA has forwarded in a Report. It only says where to probe.
struct Notice {
  enum class Kind : std::uint16_t {  // The values are the trap numbers.
    kPortArrived = 64,
    kPortLeft = 65,
    kLinkChanged = 128,  // At some port of the switch that has `lid`.
    kPortChanged = 144,  // The description changed, or an SM started or stopped there.
  };
  static constexpr std::array kKinds = {Kind::kPortArrived, Kind::kPortLeft, Kind::kLinkChanged,
                                        Kind::kPortChanged};
  // The SA sends these for each port, so a whole part of the fabric causes a burst of them.
  static constexpr std::array kPortKinds = {Kind::kPortArrived, Kind::kPortLeft};
  static std::span<const Kind> Kinds(bool includes_ports) {
    return std::span(kKinds).subspan(includes_ports ? 0 : kPortKinds.size());
  }

  Kind kind{};
  Guid port{};  // Set for kPortArrived and kPortLeft.
  Lid lid{};    // Set for kLinkChanged and kPortChanged.

  friend auto operator<=>(const Notice&, const Notice&) = default;
};

// Encodes SubnAdmSet(InformInfo). This is the only Set that discovery sends. It goes to the SA, and
// changes nothing in the fabric.
Datagram EncodeSubscription(Notice::Kind kind, bool subscribe);

bool IsReport(const Datagram& datagram);
std::optional<Notice> DecodeReport(const Datagram& report);  // Empty for a trap not in kKinds.
Datagram EncodeReportResponse(const Datagram& report);

}  // namespace mapperd
