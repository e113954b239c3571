#include "mapperd/inventory/inventory.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <systemd/sd-id128.h>

#include <algorithm>
#include <array>
#include <map>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/codec/report_codec.h"
#include "common/config/settings.h"
#include "fmt/core.h"
#include "mapperd/inventory/interfaces.h"

namespace mapperd {
namespace {

constexpr std::size_t kMaxReportedPorts = 64;

// Netlink groups. The kernel announces a new device, and udev announces the device again after
// setting its name and permissions.
constexpr std::uint32_t kKernelAndUdev = 1 | 2;
constexpr std::uint32_t kInterfacesAndAddresses =
    RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR;
constexpr char kHostNameFile[] = "/proc/sys/kernel/hostname";

// A number that changes at each boot, but not when the daemon restarts.
std::uint64_t Incarnation() {
  sd_id128_t boot{};
  sd_id128_get_boot(&boot);
  return boot.qwords[0] ^ boot.qwords[1];
}

// Returns a socket that receives the messages of `groups`, or -1 with errno set.
int OpenNetlink(int protocol, std::uint32_t groups) {
  Descriptor socket(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol));
  const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_groups = groups};
  const bool bound = socket && bind(socket.get(), reinterpret_cast<const sockaddr*>(&address),
                                    sizeof address) == 0;
  return bound ? socket.Release() : -1;
}

// Drains a netlink socket. Returns true if a message contained `text`, or if messages were lost. A
// message only triggers a fresh read of the real state, so its sender need not be checked.
bool DrainNetlink(int socket, std::string_view text) {
  std::array<char, 8192> message{};
  bool found = false;
  for (;;) {
    const ssize_t size = recv(socket, message.data(), message.size(), 0);
    if (size == 0 || (size < 0 && errno != ENOBUFS)) return found;
    found |= size < 0 || std::string_view(message.data(), size).find(text) != std::string::npos;
  }
}

std::string Describe(const AdapterPort& port) {
  std::string text(ToString(port.state));
  if (port.lid != Lid{}) text += fmt::format(", LID {}", Raw(port.lid));
  if (port.sm_lid != Lid{}) text += fmt::format(", subnet manager at LID {}", Raw(port.sm_lid));
  return text;
}

void LogChanges(const std::vector<AdapterPort>& before, const std::vector<AdapterPort>& after) {
  const auto log = [](const HostReport::Port& port, const std::string& state) {
    Log(Severity::kInfo, fmt::format("{} port {} ({}) is {}", port.device, Raw(port.number),
                                     ToString(port.guid), state));
  };
  for (const AdapterPort& port : before) {
    const auto is_same = [&](const AdapterPort& now) {
      return now.identity.guid == port.identity.guid && now.identity.device == port.identity.device;
    };
    if (std::ranges::none_of(after, is_same)) log(port.identity, "gone");
  }
  for (const AdapterPort& port : after) {
    if (std::ranges::count(before, port) == 0) log(port.identity, Describe(port));
  }
}

// A host can have hundreds of virtual functions, which is more than a report holds. The configured
// ports come first, and then the ports to which an SM has given a LID.
void AddPorts(const std::vector<Guid>& configured, std::vector<AdapterPort> seen,
              Inventory& inventory) {
  std::map<Guid, HostReport::Port> ports;
  for (const Guid guid : configured) {
    if (ports.size() < kMaxReportedPorts) ports[guid] = {.guid = guid};
  }
  std::ranges::stable_partition(seen, [](const AdapterPort& port) { return port.lid != Lid{}; });
  for (const AdapterPort& port : seen) {
    const Guid guid = port.identity.guid;
    if (ports.contains(guid) ? !ports[guid].device.empty() : ports.size() == kMaxReportedPorts)
      continue;
    ports[guid] = port.identity;
    inventory.observations.push_back({guid, port.state, port.lid});
  }
  for (const auto& [guid, port] : ports) inventory.report.ports.push_back(port);
  std::ranges::sort(inventory.observations, {}, &PortObservation::port);
}

}  // namespace

InventoryWatch::InventoryWatch(Options options, std::function<void(const Inventory&)> on_change)
    : options_(std::move(options)), on_change_(std::move(on_change)), incarnation_(Incarnation()) {
  loop_.Call([this] {
    // Subscribe before the first read, so that no change falls between the two.
    Subscribe(OpenNetlink(NETLINK_KOBJECT_UEVENT, kKernelAndUdev), EPOLLIN, "new adapters",
              [this](int socket) {
                if (DrainNetlink(socket, "SUBSYSTEM=infiniband")) ReadAdapters();
              });
    Subscribe(OpenNetlink(NETLINK_ROUTE, kInterfacesAndAddresses), EPOLLIN, "addresses",
              [this](int socket) {
                if (DrainNetlink(socket, "")) ReadInterfaces();
              });
    if (options_.host_name.empty()) {  // Report reads the name itself.
      Subscribe(open(kHostNameFile, O_RDONLY | O_CLOEXEC), EPOLLPRI, kHostNameFile, [](int) {});
    }
    retry_timer_ = loop_.At(kNever, [this] { Retry(); });
    ReadAdapters();
    ReadInterfaces();
    Report();
  });
}

InventoryWatch::~InventoryWatch() {
  loop_.Call([this] {
    subscriptions_.clear();
    adapter_watches_.clear();
    retry_timer_ = {};
  });
}

void InventoryWatch::Subscribe(int fd, std::uint32_t events, const char* subject,
                               const std::function<void(int fd)>& on_event) {
  Subscription& subscription = subscriptions_.emplace_back(Descriptor(fd));
  if (subscription.descriptor) {
    subscription.watch = loop_.Watch(fd, events, [this, fd, on_event](std::uint32_t) {
      on_event(fd);
      Report();
    });
  }
  if (!subscription.watch) subscription_error_.Update(FileError("follow", subject));
}

void InventoryWatch::ReadAdapters() {
  adapter_watches_.clear();  // Refresh may close their descriptors.
  const std::vector<AdapterPort> before = adapters_.Ports();
  adapters_error_ = adapters_.Refresh();
  LogChanges(before, adapters_.Ports());
  for (const int fd : adapters_.EventDescriptors()) {
    adapter_watches_.push_back(loop_.Watch(fd, EPOLLIN, [this](std::uint32_t) {
      ReadAdapters();
      Report();
    }));
    if (!adapter_watches_.back()) adapters_error_.Update(FileError("follow", "the adapters"));
  }
}

void InventoryWatch::ReadInterfaces() {
  const absl::StatusOr<std::vector<NetDevice>> devices = ReadNetDevices();
  interfaces_error_ = devices.status();
  if (devices.ok()) interfaces_ = StableInterfaces(*devices, options_.fabric_interfaces);
}

// A failure can clear without any event from the kernel, so failed reads are retried with backoff.
void InventoryWatch::Retry() {
  retry_delay_ = std::min(2 * retry_delay_, kMaxRetryDelay);
  ReadAdapters();
  ReadInterfaces();
  Report();
}

void InventoryWatch::Report() {
  Inventory inventory{
      .report = {.name = options_.host_name.empty() ? ThisHostName() : options_.host_name,
                 .incarnation = incarnation_,
                 .interfaces = interfaces_}};
  AddPorts(options_.port_guids, adapters_.Ports(), inventory);
  inventory.report = Trimmed(std::move(inventory.report));
  inventory.error = adapters_error_.ok() ? interfaces_error_ : adapters_error_;
  if (inventory.error.ok()) retry_delay_ = kFirstRetryDelay;
  retry_timer_.SetTime(inventory.error.ok() ? kNever : Clock::now() + retry_delay_);
  inventory.error.Update(subscription_error_);
  if (inventory != reported_) on_change_(reported_.emplace(std::move(inventory)));
}

}  // namespace mapperd
