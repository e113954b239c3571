// Follows this host's adapters, ports and addresses.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "mapperd/fabric/host_report.h"

namespace mapperd {

struct Inventory {
  HostReport report;
  std::vector<PortSighting> sightings;  // By GUID, of the ports whose state is known.
  absl::Status trouble;                 // Such as a device that cannot be opened.

  friend bool operator==(const Inventory&, const Inventory&) = default;
};

// Has a thread of its own, which sleeps until the kernel has news.
class InventoryWatch {
 public:
  // `listener` is called before this returns, and then on that thread after each change.
  // `port_guids` are reported beside the ports that libibverbs shows.
  // An empty `host_name` follows this machine's, up to the first dot, which DHCP may set late.
  static std::unique_ptr<InventoryWatch> Start(std::string host_name, std::vector<Guid> port_guids,
                                               std::function<void(const Inventory&)> listener);
  virtual ~InventoryWatch() = default;
};

}  // namespace mapperd
