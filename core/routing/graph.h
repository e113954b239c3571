// The switches and the cables between them, in flat arrays: what the router works on.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "core/fabric/map.h"

namespace mapperd::routing {

// One direction of a cable: a switch's out port. Every port has a number, cabled or not.
using Channel = std::uint32_t;

// What a channel may be used for, best first.
enum class Use : std::uint8_t {
  kGood,
  kOnTrial,     // In hold-down: it keeps its routes, and takes only those with no other path.
  kLastResort,  // Drained or not yet Active: it keeps only routes with no other path.
  kDown,        // Remembered.
  kNone,        // No cable to another switch.
};

class Graph {
 public:
  // Every link that is up is good: the fabric as it will be once it has settled.
  explicit Graph(const Fabric& fabric);
  // Links are judged by their state, and by the map's holds and drains.
  explicit Graph(const Map& map);

  Row rows() const { return static_cast<Row>(hosts_.size()); }
  std::uint32_t channels() const { return static_cast<std::uint32_t>(use_.size()); }
  std::uint32_t stride() const { return stride_; }

  // Any port number will do: one that the switch lacks gives a channel of Use::kNone.
  Channel At(Row row, PortNum port) const {
    return row * stride_ + std::min<std::uint32_t>(Raw(port), stride_ - 1);
  }
  PortNum PortOf(Row row, Channel channel) const {
    return static_cast<PortNum>(channel - row * stride_);
  }
  Use use(Channel channel) const { return use_[channel]; }
  bool IsUp(Channel channel) const { return use_[channel] < Use::kDown; }
  bool IsActive(Channel channel) const { return active_[channel] != 0; }
  // These three hold for a channel that has a cable.
  Row To(Channel channel) const { return to_[channel]; }
  Channel Back(Channel channel) const { return back_[channel]; }
  // What a flow costs here: kFastest on the fabric's fastest link, twice that at half its rate.
  std::uint32_t Weight(Channel channel) const { return weight_[channel]; }
  static constexpr std::uint32_t kFastest = 16;

  // The row's cables, down ones too, by the switch that they lead to. Parallel cables come in the
  // same order at both ends.
  std::span<const Channel> Cables(Row row) const {
    return {cables_.data() + first_cable_[row], cables_.data() + first_cable_[row + 1]};
  }
  std::size_t cable_ends() const { return cables_.size(); }
  // Host ports on this switch, remembered ones too: an absent host keeps its place.
  std::uint32_t Hosts(Row row) const { return hosts_[row]; }

  // Labels each row with the least row that it can reach over channels no worse than `worst`.
  std::vector<Row> Components(Use worst) const;

 private:
  void Demote(const Fabric& fabric, PortId end, Use use);

  std::uint32_t stride_ = 1;
  std::vector<Use> use_;
  std::vector<std::uint8_t> active_;
  std::vector<Row> to_;
  std::vector<Channel> back_;
  std::vector<std::uint32_t> weight_;
  std::vector<Channel> cables_;
  std::vector<std::uint32_t> first_cable_;
  std::vector<std::uint32_t> hosts_;
};

// Where a column's routes end.
struct Target {
  Row row = 0;
  PortNum port{};
  bool is_host = false;

  friend bool operator==(const Target&, const Target&) = default;
};

// One for each of `destinations`, which are the fabric's own.
std::vector<Target> TargetsOf(const Fabric& fabric, std::span<const Destination> destinations);

// Breaks ties evenly, and the same way on every machine.
inline std::uint32_t Scatter(std::uint64_t a, std::uint64_t b) {
  std::uint64_t mixed = (a * 0x9e3779b97f4a7c15U + b) * 0xbf58476d1ce4e5b9U;
  mixed = (mixed ^ mixed >> 31) * 0x94d049bb133111ebU;
  return static_cast<std::uint32_t>(mixed >> 32);
}

}  // namespace mapperd::routing
