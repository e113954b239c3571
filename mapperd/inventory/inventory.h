// Follows this host's adapters, ports, IP addresses and name.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/base/event_loop.h"
#include "core/fabric/host_report.h"
#include "mapperd/inventory/adapters.h"

namespace mapperd {

struct Inventory {
  HostReport report;
  std::vector<PortObservation> observations;  // Of the ports whose state is known, sorted by GUID.
  absl::Status error;                         // For example, a device cannot be opened.

  friend bool operator==(const Inventory&, const Inventory&) = default;
};

// Sleeps until the kernel reports a change. The watch shares its event loop with nothing else,
// because libibverbs can block on a failing adapter.
class InventoryWatch {
 public:
  struct Options {
    // If empty, the machine's name up to the first dot is followed, since DHCP may set it late.
    std::string host_name;
    std::vector<Guid> port_guids;  // Reported in addition to the ports that libibverbs shows.
    std::vector<std::string> fabric_interfaces;
  };

  // Calls `on_change` on the watch's thread: once before returning, and then after each change.
  InventoryWatch(Options options, std::function<void(const Inventory&)> on_change);
  ~InventoryWatch();

 private:
  static constexpr std::chrono::seconds kFirstRetryDelay{1};
  static constexpr std::chrono::seconds kMaxRetryDelay = std::chrono::hours(1);

  struct Subscription {
    Descriptor descriptor;
    EventLoop::Source watch;
  };

  // Takes `fd` over. Whenever one of `events` is ready, calls `on_event` and then Report.
  void Subscribe(int fd, std::uint32_t events, const char* subject,
                 const std::function<void(int fd)>& on_event);
  void ReadAdapters();
  void ReadInterfaces();
  void Retry();
  // Calls `on_change_` if the inventory has changed, and schedules a retry if a read has failed.
  void Report();

  const Options options_;
  const std::function<void(const Inventory&)> on_change_;
  const std::uint64_t incarnation_;
  EventLoop loop_;

  // Only the loop uses the members below.
  Adapters adapters_;
  absl::Status adapters_error_;
  std::vector<HostReport::Interface> interfaces_;
  absl::Status interfaces_error_;
  std::optional<Inventory> reported_;

  std::vector<Subscription> subscriptions_;
  absl::Status subscription_error_;
  std::vector<EventLoop::Source> adapter_watches_;
  EventLoop::Source retry_timer_;
  std::chrono::seconds retry_delay_ = kFirstRetryDelay;
};

}  // namespace mapperd
