// What one JobMonitor saw of a job on one host, and the text in which it is sent back. Pure.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace mapperd::prove {

enum class Pid : int {};

// kIpoib includes the interfaces that the map declares to be on the fabric. Every other interface
// is kEthernet.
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
struct CounterSpan {
  std::uint64_t Growth() const { return last > first ? last - first : 0; }
  friend bool operator==(const CounterSpan&, const CounterSpan&) = default;

  std::uint64_t first = 0;
  std::uint64_t last = 0;
};

// An RDMA port on which the job had a queue pair.
struct PortUse {
  bool is_soft = false;  // Soft-RoCE, which counts only packets.
  CounterSpan sent;      // Bytes, or packets for Soft-RoCE.
  // What the IPoIB interfaces above the port sent, or the interface under a Soft-RoCE port.
  CounterSpan ip_bytes;
  CounterSpan ip_packets;
  // The owners of queue pairs on the port: those that this monitor knows to be the job's, and the
  // rest, which may still be other ranks. Pid 0 is the kernel, or a process that cannot be seen.
  std::set<Pid> ours;
  std::set<Pid> others;
  friend bool operator==(const PortUse&, const PortUse&) = default;
};

struct InterfaceUse {
  Network network = Network::kEthernet;
  CounterSpan sent;
  friend bool operator==(const InterfaceUse&, const InterfaceUse&) = default;
};

struct Evidence {
  std::string host;
  std::uint32_t rank = 0;
  std::uint32_t ranks = 0;  // The size of the rank's launch, or 0 if this is not from a rank.
  bool began_late = false;  // The job was running when the watch began.

  // TCP payload, sent during the watch and before it. A shared socket is also held by a process
  // outside the job.
  Bytes own, own_before;
  Bytes shared, shared_before;
  std::map<std::string, PortUse> ports;            // By "mlx5_0:1".
  std::map<std::string, InterfaceUse> interfaces;  // Only if sockets may have been missed.

  std::set<std::string> notes;
  std::set<std::string> gaps;  // Why some or all of what was sent here is unknown.
  friend bool operator==(const Evidence&, const Evidence&) = default;
};

std::string Encode(const Evidence& evidence);
// Fails for text that is truncated, damaged or of another version.
absl::StatusOr<Evidence> Decode(std::string_view text);

// Frames carry reports inside a stream of other text, such as a job's standard error.
//
// Splits `report` into frames: lines that are short enough for a launcher to forward whole. `token`
// identifies the run of mapctl, and `sender` the report. Both must be letters and digits.
std::vector<std::string> Frames(std::string_view token, std::string_view sender,
                                std::string_view report);

// Removes the frames that have a given token from a stream, and reassembles their reports. The
// stream may arrive in pieces of any size.
class FrameExtractor {
 public:
  explicit FrameExtractor(std::string_view token);

  // Returns the text that is not part of a frame, unchanged. It holds back only what may be the
  // start of a frame, or the label that a launcher puts before one, such as "[3] ".
  [[nodiscard]] std::string Feed(std::string_view bytes);
  // Call when the stream pauses. Returns a label that was held back, if no frame has begun after
  // it.
  [[nodiscard]] std::string Pause();
  // Call when the stream ends. Returns all that was held back.
  [[nodiscard]] std::string End();

  // Whether the text returned so far ends with a whole line.
  bool at_line_start() const { return at_line_start_; }
  // The reports that are complete so far.
  const std::vector<std::string>& reports() const { return reports_; }

 private:
  bool Take(std::string_view frame);
  std::size_t LabelAtEnd(std::string_view text) const;

  std::string mark_;
  std::string held_;
  bool at_line_start_ = true;
  std::map<std::string, std::string> partial_;  // By sender.
  std::vector<std::string> reports_;
};

}  // namespace mapperd::prove
