// The local port through which management datagrams (MADs) are sent and received. umad.cc
// implements it over libibumad, and the tests have a fake.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/base/clock.h"
#include "core/fabric/ids.h"

namespace mapperd {

struct ProbeOptions {
  // Such as "mlx5_0". If empty, the first adapter with an InfiniBand link that is up.
  std::string adapter;
  int port = 0;             // If zero, the first port whose link is up.
  std::uint64_t m_key = 0;  // For the ports that Prober::SetMKeys() gives no key.
  int window = 16;          // The most probes that are neither answered nor timed out.
  // How long a reply may take, until flow_control.h has learned better for its node.
  std::chrono::milliseconds timeout{500};
  int retries = 3;
};

using Datagram = std::array<std::uint8_t, 256>;

// The destination or source of a LID-routed MAD. A directed-route SMP needs none.
struct MadAddress {
  Lid lid{};
  std::uint8_t service_level = 0;
  std::uint32_t queue_pair = 1;
  std::uint16_t key_index = 0;           // An index into the local port's P_Key table.
  std::uint32_t queue_key = 0x80010000;  // The Q_Key. This is that of every queue pair 1.
};

class MadTransport {
 public:
  struct ReceivedMad {
    Datagram datagram{};
    bool lost = false;  // If true, `datagram` is the header of our own request, which got no reply.
    MadAddress from;
  };

  virtual ~MadTransport() = default;

  virtual Guid port_guid() const = 0;
  virtual std::string name() const = 0;  // "mlx5_0 port 1", for messages.
  virtual Clock::time_point Now() const = 0;
  // An error from Send() or Receive() means that the local port has failed. The exception is the
  // sending of a LID-routed MAD, which can fail on a working port.
  //
  // The first Set sent to the subnet administrator (SA) also registers this port for the SA's
  // Reports. That Send() fails with AlreadyExists if another program has registered for them.
  //
  // A request that gets no reply within `timeout` comes back from Receive() as lost, and a later
  // reply is dropped. A response has no timeout. Receive() may return empty before `wait` has
  // passed.
  virtual absl::Status Send(const Datagram& datagram, const MadAddress& to,
                            std::chrono::milliseconds timeout) = 0;
  virtual absl::StatusOr<std::optional<ReceivedMad>> Receive(Clock::duration wait) = 0;
};

// Opens the chosen port through libibumad. It needs a physical link, but no subnet manager. Every
// error says what to do:
//   NotFound            there is no InfiniBand adapter, or no umad device
//   InvalidArgument     there is no such adapter or port, or an option is out of range
//   Unavailable         the link is down
//   PermissionDenied    the umad device may not be opened
absl::StatusOr<std::unique_ptr<MadTransport>> OpenUmad(const ProbeOptions& options);

}  // namespace mapperd
