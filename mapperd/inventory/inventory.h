// Follows this host's adapters, ports and addresses.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/fabric/host_report.h"

namespace mapperd {

struct Inventory {
  HostReport report;
  std::vector<PortObservation> sightings;  // By GUID, of the ports whose state is known.
  absl::Status trouble;                    // Such as a device that cannot be opened.

  friend bool operator==(const Inventory&, const Inventory&) = default;
};

// Has a thread of its own, which sleeps until the kernel has news.
class InventoryWatch {
 public:
  struct Given {
    std::string host_name;  // Empty follows this machine's, up to the first dot: DHCP may be late.
    std::vector<Guid> port_guids;  // Reported beside the ports that libibverbs shows.
    std::vector<std::string> fabric_interfaces;
  };

  // `listener` is called before this returns, and then on that thread after each change.
  static std::unique_ptr<InventoryWatch> Start(Given given,
                                               std::function<void(const Inventory&)> listener);
  virtual ~InventoryWatch() = default;
};

}  // namespace mapperd
