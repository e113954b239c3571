// What one witness saw of a job on one host, and its form on the way home. Pure.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace mapperd::prove {

enum class Pid : int {};

// kIpoib includes the interfaces that the map declares to be on the fabric. kEthernet is the rest.
enum class Network { kRdma, kIpoib, kEthernet };
inline constexpr std::array kNetworks = {Network::kRdma, Network::kIpoib, Network::kEthernet};

// Bytes sent, by network.
struct Bytes {
  std::uint64_t& operator[](Network network) { return counts[static_cast<int>(network)]; }
  std::uint64_t operator[](Network network) const { return counts[static_cast<int>(network)]; }
  Bytes& operator+=(const Bytes& more);
  std::uint64_t Sum() const { return counts[0] + counts[1] + counts[2]; }
  friend bool operator==(const Bytes&, const Bytes&) = default;

  std::array<std::uint64_t, kNetworks.size()> counts{};
};

// A lifetime counter, read when the watch began and when it ended.
struct Span {
  std::uint64_t Growth() const { return last > first ? last - first : 0; }
  friend bool operator==(const Span&, const Span&) = default;

  std::uint64_t first = 0;
  std::uint64_t last = 0;
};

// An RDMA port on which the job had a queue pair.
struct PortUse {
  bool is_soft = false;  // Soft-RoCE, which counts only packets.
  Span sent;             // Bytes, or packets if it is soft.
  Span ip_bytes;  // Of the IPoIB interfaces above the port, or the interface under a soft one.
  Span ip_packets;
  std::set<Pid> ours;    // The owners of queue pairs that this witness knows as the job's.
  std::set<Pid> others;  // They may be other ranks. Zero is the kernel, or an unseen process.
  friend bool operator==(const PortUse&, const PortUse&) = default;
};

struct InterfaceUse {
  Network network = Network::kEthernet;
  Span sent;
  friend bool operator==(const InterfaceUse&, const InterfaceUse&) = default;
};

struct Evidence {
  std::string host;
  std::uint32_t rank = 0;
  std::uint32_t ranks = 0;  // In its launch. Zero if this is no rank's witness.
  bool came_late = false;   // The job was running when the watch began.

  // TCP payload: while watched, and before that. Shared sockets are also held outside the job.
  Bytes own, own_before;
  Bytes shared, shared_before;
  std::map<std::string, PortUse> ports;            // By "mlx5_0:1".
  std::map<std::string, InterfaceUse> interfaces;  // Only if the sockets are not the whole story.

  std::set<std::string> notes;
  std::set<std::string> gaps;  // Why some or all of what was sent here is unknown.
  friend bool operator==(const Evidence&, const Evidence&) = default;
};

std::string Encode(const Evidence& evidence);
// An error for text that is cut, damaged or of another version.
absl::StatusOr<Evidence> Decode(std::string_view text);

}  // namespace mapperd::prove
