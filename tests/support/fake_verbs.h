// InfiniBand adapters for a host that has none. Soft-RoCE (tests/vm) has real verbs, but no LIDs
// and no subnet manager. This drives a stand-in for libibverbs, which a daemon takes by LD_PRELOAD.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "core/fabric/fabric.h"
#include "tools/sim/files.h"

namespace mapperd::test {

// The adapters of one process. Each change also sends the event that the kernel would. A daemon may
// start before or after any of them.
class FakeVerbs {
 public:
  struct Port {
    Guid guid{};
    PortState state = PortState::kActive;
    Lid lid{};
    Lid manager{};
  };

  // For the daemon. Under ibsim, join this LD_PRELOAD to the simulator's with a colon.
  std::map<std::string, std::string> Environment() const;

  void Add(const std::string& device, std::vector<Port> ports, bool may_open = true);
  void Permit(const std::string& device);  // As udev does, some time after the kernel's event.
  void Set(const std::string& device, PortNum number, Port port);
  void Kill(const std::string& device);  // A fatal error: it stays listed, and every call fails.
  void Remove(const std::string& device);

 private:
  struct Device {
    int error = 0;  // What opening it gives.
    std::vector<Port> ports;
  };
  void Save(const std::string& device);
  void Send(const std::string& socket, const std::string& message) const;
  void Announce() const;

  ScratchDir folder_;
  std::map<std::string, Device> devices_;
};

}  // namespace mapperd::test
