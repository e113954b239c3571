// Chooses the port of this machine to probe from, and explains why there is none.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "mapperd/discovery/transport.h"

namespace mapperd {

struct LocalPort {
  std::string adapter;
  int number = 0;
  Guid guid{};
  bool infiniband = true;  // False for Ethernet.
  bool manages = true;     // False if it may not send subnet management packets.
  bool link_up = false;

  std::string name() const;  // "mlx5_0 port 1".
};

// The first of `ports` that `options` allows and that can be used. Errors are as for OpenUmad.
absl::StatusOr<LocalPort> ChooseLocalPort(std::span<const LocalPort> ports,
                                          const ProbeOptions& options);

absl::Status LinkDownError(std::string_view port_name);
// For a umad device that could not be opened, with errno `cause`.
absl::Status UmadDeviceError(std::string_view port_name, int cause);

}  // namespace mapperd
