// Reads this host's RDMA devices through libibverbs.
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
  // Both LIDs are zero on Ethernet.
  Lid lid{};
  Lid sm_lid{};

  friend bool operator==(const AdapterPort&, const AdapterPort&) = default;
};

// Keeps each device open to receive its asynchronous events. Jobs are not affected: this class
// creates no queue and registers no memory, and the kernel gives each process its own copy of an
// event. For use on one thread.
class Adapters {
 public:
  // Consumes pending events, opens new devices, closes dead devices, and reads every port. It never
  // waits for an event. If a device is listed but fails, its ports count as down, and the error
  // names the device. A kernel without verbs has no devices, which is not an error.
  absl::Status Refresh();

  std::vector<AdapterPort> Ports() const;  // Sorted by device name, then by port number.
  // Call Refresh when one of these becomes readable. They are valid until the next Refresh.
  std::vector<int> EventDescriptors() const;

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
