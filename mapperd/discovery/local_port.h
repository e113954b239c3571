// Chooses the port of this machine to probe from, or explains why no port will do.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "core/util/printable.h"
#include "fmt/core.h"
#include "mapperd/discovery/transport.h"

namespace mapperd {

struct LocalPort {
  std::string adapter;
  int number = 0;
  Guid guid{};
  bool infiniband = true;     // False for Ethernet.
  bool can_send_smps = true;  // False if the port may not send SMPs.
  bool link_up = false;

  // "mlx5_0 port 1".
  std::string name() const { return fmt::format("{} port {}", Printable(adapter), number); }
};

// Returns the first of `ports` that `options` allows and that is usable. If `options` names
// the half of a pair that sends no SMPs, returns the other half. The errors are those of
// OpenUmad().
absl::StatusOr<LocalPort> ChooseLocalPort(std::span<const LocalPort> ports,
                                          const ProbeOptions& options);

// Linux shows a port that has several planes, as on an XDR adapter, as two devices with one port
// GUID. One sends only SMPs, and the other all other MADs. Returns that other port, if `chosen` has
// one.
std::optional<LocalPort> GeneralServicesPortOf(const LocalPort& chosen,
                                               std::span<const LocalPort> ports);

absl::Status LinkDownError(std::string_view port_name);
// The error for a umad device that could not be opened. `cause` is the errno.
absl::Status UmadDeviceError(std::string_view port_name, int cause);

}  // namespace mapperd
