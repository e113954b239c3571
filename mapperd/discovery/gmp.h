// General management packets, which go by LID: a port's counters (IBA volume 1, 16.1) and the
// subnet administrator's notices (13.4.11 and 15). Byte order stops here.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/fabric/health.h"
#include "mapperd/discovery/smp.h"

namespace mapperd {

struct PortCounters {
  // Where each of `errors` stops, until someone clears it.
  static constexpr std::array<std::uint16_t, 6> kTops = {0xffff, 0xff, 0xffff, 0xf, 0xf, 0xffff};

  std::array<std::uint16_t, kTops.size()> errors{};  // By Rise::Counter.
  std::uint8_t link_downed = 0;
};

// A switch's ports all answer at the LID of its port 0.
struct CounterQuery {
  PortId port;
  Lid lid{};
};

Datagram EncodeCountersGet(PortNum port);
// Empty if they are another port's.
std::optional<PortCounters> DecodeCounters(Payload payload, PortNum port);

// The manager's word that something has changed. It is no proof.
struct Notice {
  enum class Kind : std::uint16_t {  // By trap number.
    kPortArrived = 64,
    kPortLeft = 65,
    kLinkChanged = 128,  // At some port of the switch.
    kPortChanged = 144,  // Its description, or whether a manager runs there.
  };
  static constexpr std::array kKinds = {Kind::kPortArrived, Kind::kPortLeft, Kind::kLinkChanged,
                                        Kind::kPortChanged};
  Kind kind{};
  Guid port{};  // For the first two kinds.
  Lid lid{};    // For the others.

  friend auto operator<=>(const Notice&, const Notice&) = default;
};

// The one Set that can be made. It goes to the administrator, and changes nothing in the fabric.
Datagram EncodeSubscription(Notice::Kind kind, bool subscribe);

bool IsReport(const Datagram& datagram);
std::optional<Notice> DecodeReport(const Datagram& report);  // Empty for any other kind.
Datagram EncodeReportResponse(const Datagram& report);

}  // namespace mapperd
