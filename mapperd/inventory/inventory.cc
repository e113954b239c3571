#include "mapperd/inventory/inventory.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <systemd/sd-id128.h>

#include <algorithm>
#include <array>
#include <map>
#include <thread>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/codec/report_codec.h"
#include "common/config/settings.h"
#include "fmt/core.h"
#include "mapperd/inventory/adapters.h"
#include "mapperd/inventory/interfaces.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostPorts = 64;

// The kernel announces a device, and udev does so again once it has set its name and mode.
constexpr std::uint32_t kKernelAndUdev = 1 | 2;
constexpr std::uint32_t kLinksAndAddresses = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR;
constexpr char kHostNameFile[] = "/proc/sys/kernel/hostname";

// A failure may pass with no word from the kernel, so it is tried again, ever more rarely.
constexpr std::chrono::milliseconds kFirstRetry = 1s;
constexpr std::chrono::milliseconds kLastRetry = 1h;

std::uint64_t Incarnation() {
  sd_id128_t boot{};
  sd_id128_get_boot(&boot);
  return boot.qwords[0] ^ boot.qwords[1];
}

// Empties a netlink socket, and says whether a message held `word` or was lost. A message only ever
// prompts a fresh look, so it matters little who sent it.
bool Heard(const Descriptor& socket, std::string_view word) {
  std::array<char, 8192> message{};
  bool heard = false;
  for (;;) {
    const ssize_t size = recv(socket.get(), message.data(), message.size(), 0);
    if (size == 0 || (size < 0 && errno != ENOBUFS)) return heard;
    heard |= size < 0 || std::string_view(message.data(), size).find(word) != std::string::npos;
  }
}

std::string Describe(const AdapterPort& port) {
  std::string text(ToString(port.state));
  if (port.lid != Lid{}) text += fmt::format(", LID {}", Raw(port.lid));
  if (port.manager != Lid{}) text += fmt::format(", subnet manager at LID {}", Raw(port.manager));
  return text;
}

void LogChanges(const std::vector<AdapterPort>& before, const std::vector<AdapterPort>& after) {
  const auto say = [](const HostReport::Port& port, const std::string& news) {
    Log(Severity::kInfo, fmt::format("{} port {} ({}) is {}", port.device, Raw(port.number),
                                     ToString(port.guid), news));
  };
  for (const AdapterPort& port : before) {
    if (std::ranges::none_of(after, [&](const AdapterPort& now) {
          return now.identity.guid == port.identity.guid &&
                 now.identity.device == port.identity.device;
        })) {
      say(port.identity, "gone");
    }
  }
  for (const AdapterPort& port : after) {
    if (std::ranges::count(before, port) == 0) say(port.identity, Describe(port));
  }
}

// A host can have hundreds of virtual functions. Those that no subnet manager knows give way.
void AddPorts(const std::vector<Guid>& configured, std::vector<AdapterPort> seen,
              Inventory& inventory) {
  std::map<Guid, HostReport::Port> ports;
  for (const Guid guid : configured) {
    if (ports.size() < kMostPorts) ports[guid] = {.guid = guid};
  }
  std::ranges::stable_partition(seen, [](const AdapterPort& port) { return port.lid != Lid{}; });
  for (const AdapterPort& port : seen) {
    const Guid guid = port.identity.guid;
    if (ports.contains(guid) ? !ports[guid].device.empty() : ports.size() == kMostPorts) continue;
    ports[guid] = port.identity;
    inventory.sightings.push_back({guid, port.state, port.lid});
  }
  for (const auto& [guid, port] : ports) inventory.report.ports.push_back(port);
  std::ranges::sort(inventory.sightings, {}, &PortObservation::port);
}

class Watch : public InventoryWatch {
 public:
  Watch(Given given, std::function<void(const Inventory&)> listener)
      : given_(std::move(given)), listener_(std::move(listener)) {
    // Subscribe first, so that nothing falls between the first look and the first event.
    stop_ = Checked(eventfd(0, EFD_CLOEXEC), "changes");
    device_news_ = Checked(Subscribe(NETLINK_KOBJECT_UEVENT, kKernelAndUdev), "new adapters");
    address_news_ = Checked(Subscribe(NETLINK_ROUTE, kLinksAndAddresses), "addresses");
    if (given_.host_name.empty()) {
      name_news_ = Checked(open(kHostNameFile, O_RDONLY | O_CLOEXEC), kHostNameFile);
    }
    LookAtAdapters();
    LookAtInterfaces();
    told_ = Take();
    listener_(told_);
    if (stop_) thread_ = std::jthread([this] { Run(); });
  }

  ~Watch() override { eventfd_write(stop_.get(), 1); }

 private:
  static int Subscribe(int protocol, std::uint32_t groups) {
    Descriptor socket(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol));
    const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_groups = groups};
    const bool bound = socket && bind(socket.get(), reinterpret_cast<const sockaddr*>(&address),
                                      sizeof address) == 0;
    return bound ? socket.Release() : -1;
  }

  Descriptor Checked(int descriptor, const char* subject) {
    if (descriptor < 0) deafness_.Update(FileError("follow", subject));
    return Descriptor(descriptor);
  }

  void Run() {
    enum Source { kStop, kDevices, kAddresses, kName, kFirstAdapter };
    for (std::chrono::milliseconds retry = kFirstRetry;;) {
      std::vector<pollfd> sources = {{stop_.get(), POLLIN},
                                     {device_news_.get(), POLLIN},
                                     {address_news_.get(), POLLIN},
                                     {name_news_.get(), POLLPRI}};
      for (const int events : adapters_.Descriptors()) sources.push_back({events, POLLIN});
      const bool failing = !adapter_trouble_.ok() || !interface_trouble_.ok();
      if (!failing) retry = kFirstRetry;
      const bool again = poll(sources.data(), sources.size(), failing ? retry.count() : -1) == 0;
      if (again) retry = std::min(2 * retry, kLastRetry);
      if (sources[kStop].revents != 0) return;

      const bool port_event = std::any_of(sources.begin() + kFirstAdapter, sources.end(),
                                          [](const pollfd& source) { return source.revents != 0; });
      if (Heard(device_news_, "SUBSYSTEM=infiniband") || port_event || again) LookAtAdapters();
      if (Heard(address_news_, "") || again) LookAtInterfaces();
      if (Inventory now = Take(); now != told_) {
        told_ = std::move(now);
        listener_(told_);
      }
    }
  }

  void LookAtAdapters() {
    const std::vector<AdapterPort> before = adapters_.Ports();
    adapter_trouble_ = adapters_.Refresh();
    LogChanges(before, adapters_.Ports());
  }

  void LookAtInterfaces() {
    const absl::StatusOr<std::vector<NetDevice>> devices = ReadNetDevices();
    interface_trouble_ = devices.status();
    if (devices.ok()) interfaces_ = LastingInterfaces(*devices, given_.fabric_interfaces);
  }

  Inventory Take() const {
    Inventory inventory{
        .report = {.name = given_.host_name.empty() ? ThisHostName() : given_.host_name,
                   .incarnation = incarnation_,
                   .interfaces = interfaces_}};
    AddPorts(given_.port_guids, adapters_.Ports(), inventory);
    inventory.report = Trimmed(std::move(inventory.report));
    for (const absl::Status* trouble : {&adapter_trouble_, &interface_trouble_, &deafness_}) {
      inventory.trouble.Update(*trouble);
    }
    return inventory;
  }

  const Given given_;
  const std::function<void(const Inventory&)> listener_;
  const std::uint64_t incarnation_ = Incarnation();

  Descriptor stop_;
  Descriptor device_news_;
  Descriptor address_news_;
  Descriptor name_news_;
  absl::Status deafness_;  // Why one of those is missing.

  Adapters adapters_;
  absl::Status adapter_trouble_;
  std::vector<HostReport::Interface> interfaces_;
  absl::Status interface_trouble_;
  Inventory told_;

  std::jthread thread_;
};

}  // namespace

std::unique_ptr<InventoryWatch> InventoryWatch::Start(
    Given given, std::function<void(const Inventory&)> listener) {
  return std::make_unique<Watch>(std::move(given), std::move(listener));
}

}  // namespace mapperd
