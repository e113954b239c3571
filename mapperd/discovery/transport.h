// The way onto the fabric: one local port that sends and receives management datagrams.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/fabric/ids.h"

namespace mapperd {

struct ProbeOptions {
  std::string adapter;  // Such as "mlx5_0". Empty: the first with an InfiniBand link that is up.
  int port = 0;         // Zero: the first whose link is up.
  std::uint64_t m_key = 0;
  int window = 16;  // Probes on their way at once, of which one node gets at most four.
  // How long an answer may take. After a sixteenth of this a probe is overdue: it leaves the
  // window and is sent again, by another route where there is one.
  std::chrono::milliseconds timeout{500};
  int retries = 3;  // A switch is given up only after eight times as many attempts.
};

using Datagram = std::array<std::uint8_t, 256>;

// Where a datagram goes, or came from. One with a directed route needs none.
struct MadAddress {
  Lid lid{};
  std::uint8_t service_level = 0;
  std::uint32_t queue_pair = 1;
  std::uint16_t key_index = 0;  // In the local port's table of partitions.
};

class Transport {
 public:
  using Clock = std::chrono::steady_clock;
  struct Arrival {
    Datagram datagram{};
    bool lost = false;  // This is the header of our own request, which got no answer.
    MadAddress from;
  };

  virtual ~Transport() = default;

  virtual Guid port_guid() const = 0;
  virtual std::string name() const = 0;  // "mlx5_0 port 1", for messages.
  virtual Clock::time_point Now() const = 0;
  // An error from either means that the port itself has failed, unless the datagram goes by LID.
  // After the first one for the subnet administrator, its Reports are received too; that fails with
  // AlreadyExists if another program takes them. Receive may return early.
  virtual absl::Status Send(const Datagram& datagram, const MadAddress& to) = 0;
  virtual absl::StatusOr<std::optional<Arrival>> Receive(Clock::duration wait) = 0;
};

// Opens the chosen port through libibumad. It needs a physical link, but no subnet manager. Every
// error says what to do:
//   NotFound            there is no InfiniBand adapter, or no umad device
//   InvalidArgument     there is no such adapter or port, or an option is out of range
//   Unavailable         the link is down
//   PermissionDenied    the umad device may not be opened
absl::StatusOr<std::unique_ptr<Transport>> OpenUmad(const ProbeOptions& options);

}  // namespace mapperd
