// The cables between a fabric's switches as flat arrays, for the loops that visit every entry.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "core/fabric/fabric.h"

namespace mapperd::verify {

inline constexpr Row kNoRow = std::numeric_limits<Row>::max();

// A channel is one switch port, as an exit. Channels are numbered by row, and then by port.
using ChannelId = std::uint32_t;

// The index of `port` among `width` ports. An entry that names no port, such as kNoRoute, maps to
// port 0, which also leads to no other switch.
constexpr std::uint32_t Slot(PortNum port, std::uint32_t width) {
  return Raw(port) < width ? Raw(port) : 0;
}

struct Channel {
  Row to = kNoRow;  // All fields are set only if the link is up and joins two present switches.
  // A turn is a path through a switch, from one port to another. The turns that continue this
  // channel are numbered from `first_turn`, one for each of the `to_width` ports of the next
  // switch.
  std::uint32_t first_turn = 0;
  std::uint32_t to_width = 0;

  bool live() const { return to != kNoRow; }
  std::uint32_t TurnTo(PortNum port) const { return first_turn + Slot(port, to_width); }
  friend bool operator==(const Channel&, const Channel&) = default;
};

// The sending end of a live channel, as seen from the switch that the channel enters.
struct IncomingChannel {
  Row from = kNoRow;
  PortNum by{};
};

class Wiring {
 public:
  Wiring() = default;
  explicit Wiring(const Fabric& fabric);

  Row rows() const { return switches_.size(); }
  Row present_rows() const { return present_rows_; }
  std::uint32_t channels() const { return channels_.size(); }
  std::uint32_t turns() const { return turns_; }
  std::uint32_t Width(Row row) const { return first_[row + 1] - first_[row]; }  // With port 0.

  ChannelId First(Row row) const { return first_[row]; }
  ChannelId IdOf(Row row, PortNum port) const { return first_[row] + Slot(port, Width(row)); }
  const Channel& operator[](ChannelId id) const { return channels_[id]; }
  const Channel& Out(Row row, PortNum port) const { return channels_[IdOf(row, port)]; }
  // Whether the port's link is live, but not Active at both ends. Such a link delivers no packet
  // yet. It still counts for loops, since it may become Active at any time.
  bool AwaitsActivation(Row row, PortNum port) const { return inactive_[IdOf(row, port)] != 0; }
  PortId PortOf(ChannelId id) const;
  // The channel that enters each port of the switch. `from` is kNoRow where no live channel enters.
  std::span<const IncomingChannel> Incoming(Row row) const {
    return {&incoming_[first_[row]], Width(row)};
  }

  // Whether both wirings number their rows, channels and turns alike, whatever their cables.
  bool SameNumbering(const Wiring& other) const {
    return switches_ == other.switches_ && first_ == other.first_;
  }

 private:
  std::vector<Guid> switches_;
  std::vector<ChannelId> first_ = {0};  // For each row, and one past the last.
  std::vector<Channel> channels_;
  std::vector<IncomingChannel> incoming_;
  std::vector<std::uint8_t> inactive_;
  std::uint32_t turns_ = 0;
  Row present_rows_ = 0;
};

}  // namespace mapperd::verify
