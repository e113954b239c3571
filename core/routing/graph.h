// The graph that the router works on: the switches and the cables between them, in flat arrays.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "core/fabric/map.h"

namespace mapperd::routing {

// One direction of a cable, identified by the switch and port that send into it. Every port has a
// channel number, whether or not it has a cable.
using Channel = std::uint32_t;

// Whether routes may use a channel, from best to worst. Values are compared with `<`.
enum class Usability : std::uint8_t {
  kGood,
  kInHoldDown,  // Keeps its routes, but takes new ones only if they have no other path.
  kDrained,     // Or marked unhealthy. Keeps only routes that have no other path.
  kLastResort,  // Up but not Active, so it delivers nothing yet. It too keeps only such routes.
  kDown,        // The map remembers the cable, but its link is down.
  kNone,        // No cable to another switch.
};

class Graph {
 public:
  // Treats every link that is up as kGood. This is the fabric as it will be once it has settled.
  explicit Graph(const Fabric& fabric);
  // Classifies each link by its state, and by the map's hold-downs, drains and unhealthy links.
  explicit Graph(const Map& map);

  Row rows() const { return static_cast<Row>(hosts_.size()); }
  std::uint32_t channels() const { return static_cast<std::uint32_t>(usability_.size()); }
  std::uint32_t stride() const { return stride_; }  // Channel numbers per switch.

  // Accepts any port number, including kNoRoute. A port that the switch lacks gives a channel of
  // Usability::kNone.
  Channel At(Row row, PortNum port) const {
    return row * stride_ + std::min<std::uint32_t>(Raw(port), stride_ - 1);
  }
  PortNum PortOf(Row row, Channel channel) const {
    return static_cast<PortNum>(channel - row * stride_);
  }
  Usability usability(Channel channel) const { return usability_[channel]; }
  bool IsUp(Channel channel) const { return usability_[channel] < Usability::kDown; }
  bool IsActive(Channel channel) const { return active_[channel] != 0; }
  // To(), Back() and Weight() need a channel that has a cable. To() is the switch at the far end,
  // and Back() is the opposite direction of the same cable.
  Row To(Channel channel) const { return to_[channel]; }
  Channel Back(Channel channel) const { return back_[channel]; }
  Row From(Channel channel) const { return channel / stride_; }
  // The cost of one flow: kFastest on the fabric's fastest link, and twice that at half the rate.
  std::uint32_t Weight(Channel channel) const { return weight_[channel]; }
  static constexpr std::uint32_t kFastest = 16;

  // The switch's channels that have a cable, even a down one, sorted by the switch that they lead
  // to. Parallel cables are in the same order at both ends.
  std::span<const Channel> Cables(Row row) const {
    return {cables_.data() + first_cable_[row], cables_.data() + first_cable_[row + 1]};
  }
  std::size_t cable_ends() const { return cables_.size(); }
  // The number of host ports on this switch. Absent hosts count, so that they keep their routes.
  std::uint32_t Hosts(Row row) const { return hosts_[row]; }

  // The connected components over channels no worse than `worst`. Each row is labelled with the
  // lowest row of its component.
  std::vector<Row> Components(Usability worst) const;

  // Makes both directions of the channel's cable no better than `usability`.
  void Demote(Channel channel, Usability usability);

 private:
  void Demote(const Fabric& fabric, PortId end, Usability usability);

  std::uint32_t stride_ = 1;
  std::vector<Usability> usability_;
  std::vector<std::uint8_t> active_;
  std::vector<Row> to_;
  std::vector<Channel> back_;
  std::vector<std::uint32_t> weight_;
  std::vector<Channel> cables_;
  std::vector<std::uint32_t> first_cable_;
  std::vector<std::uint32_t> hosts_;
};

// Where the routes of one column end: the last switch, and its port to the destination.
struct Target {
  Row row = 0;
  PortNum port{};
  bool is_host = false;

  friend bool operator==(const Target&, const Target&) = default;
};

// The target of each of `destinations`, which must be DestinationsOf(fabric).
std::vector<Target> TargetsOf(const Fabric& fabric, std::span<const Destination> destinations);

// 0, 1, ... `count` - 1: for example, every row or every column.
inline std::vector<std::uint32_t> Indices(std::size_t count) {
  std::vector<std::uint32_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

// A hash for breaking ties evenly, and in the same way on every machine.
inline std::uint32_t TieBreakHash(std::uint64_t a, std::uint64_t b) {
  std::uint64_t mixed = (a * 0x9e3779b97f4a7c15U + b) * 0xbf58476d1ce4e5b9U;
  mixed = (mixed ^ mixed >> 31) * 0x94d049bb133111ebU;
  return static_cast<std::uint32_t>(mixed >> 32);
}

}  // namespace mapperd::routing
