#include "tests/support/fake_verbs.h"

#include <infiniband/verbs.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <stdexcept>

#include "common/base/files.h"
#include "fmt/core.h"

namespace mapperd::test {

std::map<std::string, std::string> FakeVerbs::Environment() const {
  return {{"LD_PRELOAD", Built("test-bin/libmapperd-fake-verbs.so")},
          {"FAKE_VERBS_DIR", folder_.path()}};
}

void FakeVerbs::Add(const std::string& device, std::vector<Port> ports, bool may_open) {
  devices_[device] = {may_open ? 0 : EACCES, std::move(ports)};
  Save(device);
  Announce();
}

void FakeVerbs::Permit(const std::string& device) { Add(device, devices_.at(device).ports); }

void FakeVerbs::Set(const std::string& device, PortNum number, Port port) {
  const Port old = std::exchange(devices_.at(device).ports.at(Raw(number) - 1), port);
  Save(device);
  const auto tell = [&](int event) {
    Send(device + ".events", fmt::format("{} {}", event, Raw(number)));
  };
  const bool active = port.state == PortState::kActive;
  if (port.lid != old.lid) tell(IBV_EVENT_LID_CHANGE);
  if (port.manager != old.manager) tell(IBV_EVENT_SM_CHANGE);
  if (port.guid != old.guid) tell(IBV_EVENT_GID_CHANGE);
  if (port.state != old.state) tell(active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
}

void FakeVerbs::Kill(const std::string& device) {
  devices_.at(device).error = EIO;
  Save(device);
  Send(device + ".events", fmt::format("{} 0", int{IBV_EVENT_DEVICE_FATAL}));
}

void FakeVerbs::Remove(const std::string& device) {
  devices_.erase(device);
  std::filesystem::remove(folder_ / (device + ".device"));
  Announce();
}

void FakeVerbs::Save(const std::string& device) {
  std::string text = fmt::format("{}\n", devices_[device].error);
  for (const Port& port : devices_[device].ports) {
    text += fmt::format("{} {} {} {}\n", Raw(port.guid), IBV_PORT_DOWN + Raw(port.state),
                        Raw(port.lid), Raw(port.manager));
  }
  const absl::Status saved = ReplaceFile(folder_ / (device + ".device"), text);
  if (!saved.ok()) throw std::runtime_error(saved.ToString());
}

// As with the kernel's events, it is no fault if nobody listens.
void FakeVerbs::Send(const std::string& socket, const std::string& message) const {
  sockaddr_un address{.sun_family = AF_UNIX};
  (folder_ / socket).string().copy(address.sun_path, sizeof address.sun_path - 1);
  const Descriptor sender(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(sender.get(), message.data(), message.size(), MSG_DONTWAIT,
         reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

void FakeVerbs::Announce() const { Send("uevents", "SUBSYSTEM=infiniband"); }

}  // namespace mapperd::test
