// This host's RDMA devices, through libibverbs.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/fabric/host_report.h"

struct ibv_context;
struct ibv_device;

namespace mapperd {

struct AdapterPort {
  HostReport::Port identity;
  PortState state = PortState::kDown;
  Lid lid{};      // Zero on Ethernet, like the next.
  Lid manager{};  // The LID of the subnet manager.

  friend bool operator==(const AdapterPort&, const AdapterPort&) = default;
};

// Keeps each device open for its events. It makes no queue and registers no memory, and the kernel
// gives every process its own copy of an event, so jobs notice nothing.
class Adapters {
 public:
  // Takes the events that wait, opens new devices, closes dead ones, and reads every port. Never
  // waits for an event. The ports of a device that is there but fails count as down, and the error
  // names it. A kernel without verbs simply has no devices.
  absl::Status Refresh();

  std::vector<AdapterPort> Ports() const;  // By device and number.
  std::vector<int> Descriptors() const;    // When one can be read, call Refresh.

 private:
  struct Close {
    void operator()(ibv_context* context) const;
  };
  struct Device {
    std::unique_ptr<ibv_context, Close> context;
    std::vector<AdapterPort> ports;
  };
  static absl::Status Read(ibv_device* listed, const std::string& name, Device& device);

  std::map<std::string, Device> devices_;
};

}  // namespace mapperd
