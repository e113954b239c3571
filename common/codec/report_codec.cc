#include "common/codec/report_codec.h"

#include <algorithm>

#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "proto/map.pb.h"

namespace mapperd {
namespace {

constexpr std::size_t kMaxBytes = 8192;
constexpr std::size_t kMaxHostName = 255;
constexpr std::size_t kMaxNameBytes = 64;  // For the name of a device or interface, or an address.
constexpr std::size_t kMaxReportedPorts = 96;
constexpr std::size_t kMaxKeys = 128;  // Of one port.
constexpr std::size_t kMaxInterfaces = 64;
constexpr std::size_t kMaxAddresses = 16;  // Of one interface.

template <typename Item, typename Key>
void SortUnique(std::vector<Item>& items, Key key) {
  std::ranges::stable_sort(items, {}, key);
  items.erase(std::ranges::unique(items, {}, key).begin(), items.end());
}

void Sort(HostReport& report) {
  SortUnique(report.ports, &HostReport::Port::guid);
  SortUnique(report.interfaces, &HostReport::Interface::name);
  for (auto& interface : report.interfaces) SortUnique(interface.addresses, std::identity());
}

std::size_t EncodedSize(const HostReport& report) {
  v1::HostReport message;
  ToProto(report, &message);
  return message.ByteSizeLong();
}

absl::Status CheckLimit(std::size_t count, std::size_t limit, std::string_view what) {
  if (count <= limit) return absl::OkStatus();
  return absl::OutOfRangeError(
      fmt::format("a host's report has more than the limit of {} {}", limit, what));
}

absl::Status CheckLimits(const HostReport& report) {
  absl::Status status = CheckLimit(report.name.size(), kMaxHostName, "bytes in its name");
  status.Update(CheckLimit(report.ports.size(), kMaxReportedPorts, "ports"));
  status.Update(CheckLimit(report.interfaces.size(), kMaxInterfaces, "interfaces"));
  for (const HostReport::Port& port : report.ports) {
    status.Update(CheckLimit(port.device.size(), kMaxNameBytes, "bytes in a device's name"));
    status.Update(CheckLimit(port.pci_address.size(), kMaxNameBytes, "bytes in a PCI address"));
    status.Update(CheckLimit(port.keys.size(), kMaxKeys, "P_Keys on a port"));
  }
  for (const auto& [name, port, addresses, is_declared] : report.interfaces) {
    status.Update(CheckLimit(name.size(), kMaxNameBytes, "bytes in an interface's name"));
    status.Update(CheckLimit(addresses.size(), kMaxAddresses, "addresses on an interface"));
    for (const std::string& address : addresses) {
      status.Update(CheckLimit(address.size(), kMaxNameBytes, "bytes in an address"));
    }
  }
  status.Update(CheckLimit(EncodedSize(report), kMaxBytes, "bytes"));
  return status;
}

// A name that is too long becomes empty, which means unknown. A truncated name could be mistaken
// for a different name.
std::string TextWithin(std::string_view name, std::size_t limit) {
  std::string text = Printable(name);
  return text.size() <= limit ? text : "";
}

constexpr std::uint32_t kMaxPacketLife = 63;
constexpr std::uint32_t kMaxServiceLevel = 15;

}  // namespace

void ToProto(const HostReport& report, v1::HostReport* message) {
  message->Clear();
  message->set_name(Printable(report.name));
  message->set_incarnation(report.incarnation);
  for (const HostReport::Port& port : report.ports) {
    v1::HostReport::Port& added = *message->add_ports();
    added.set_guid(Raw(port.guid));
    added.set_device(Printable(port.device));
    added.set_number(Raw(port.number));
    added.set_pci_address(Printable(port.pci_address));
    if (port.numa_node) added.set_numa_node(*port.numa_node);
    added.set_subnet_prefix(port.subnet_prefix);
    for (const PKey key : port.keys) added.add_pkeys(Raw(key));
  }
  for (const auto& [name, port, addresses, is_declared] : report.interfaces) {
    v1::HostReport::Interface& added = *message->add_interfaces();
    added.set_name(Printable(name));
    added.set_port(Raw(port));
    added.set_is_declared(is_declared);
    for (const std::string& address : addresses) added.add_addresses(Printable(address));
  }
}

absl::StatusOr<HostReport> FromProto(const v1::HostReport& message) {
  RETURN_IF_ERROR(CheckLimit(message.ByteSizeLong(), kMaxBytes, "bytes"));
  HostReport report{.name = Printable(message.name()), .incarnation = message.incarnation()};
  for (const v1::HostReport::Port& port : message.ports()) {
    const std::uint32_t number = port.number() <= kMaxPorts ? port.number() : 0;
    HostReport::Port& added =
        report.ports.emplace_back(HostReport::Port{.guid = Guid{port.guid()},
                                                   .device = Printable(port.device()),
                                                   .number = static_cast<PortNum>(number),
                                                   .pci_address = Printable(port.pci_address()),
                                                   .subnet_prefix = port.subnet_prefix()});
    if (port.has_numa_node() && port.numa_node() <= INT16_MAX) added.numa_node = port.numa_node();
    for (const std::uint32_t key : port.pkeys()) added.keys.push_back(static_cast<PKey>(key));
  }
  for (const v1::HostReport::Interface& interface : message.interfaces()) {
    report.interfaces.push_back(
        {Printable(interface.name()), Guid{interface.port()}, {}, interface.is_declared()});
    for (const std::string& address : interface.addresses()) {
      report.interfaces.back().addresses.push_back(Printable(address));
    }
  }
  Sort(report);
  RETURN_IF_ERROR(CheckLimits(report));
  return report;
}

HostReport Trimmed(HostReport report) {
  report.name = TextWithin(report.name, kMaxHostName);
  for (HostReport::Port& port : report.ports) {
    port.device = TextWithin(port.device, kMaxNameBytes);
    if (Raw(port.number) > kMaxPorts) port.number = {};
    port.pci_address = TextWithin(port.pci_address, kMaxNameBytes);
    if (port.keys.size() > kMaxKeys) port.keys.clear();  // A partial table would mislead.
  }
  auto& interfaces = report.interfaces;
  for (auto& [name, port, addresses, is_declared] : interfaces) {
    name = TextWithin(name, kMaxNameBytes);
    for (std::string& address : addresses) address = TextWithin(address, kMaxNameBytes);
    std::erase(addresses, "");
    addresses.resize(std::min(addresses.size(), kMaxAddresses));
  }
  Sort(report);
  report.ports.resize(std::min(report.ports.size(), kMaxReportedPorts));
  std::ranges::stable_partition(
      interfaces, [](const auto& one) { return one.port != Guid{} || one.is_declared; });
  interfaces.resize(std::min(interfaces.size(), kMaxInterfaces));
  if (EncodedSize(report) > kMaxBytes) {
    for (HostReport::Port& port : report.ports) port.keys.clear();
  }
  while (EncodedSize(report) > kMaxBytes) {
    interfaces.empty() ? report.ports.pop_back() : interfaces.pop_back();
  }
  Sort(report);
  return report;
}

void ToProto(const OptionalPathRules& known, v1::PathRules* message) {
  message->Clear();
  if (!known.rules) return;
  const PathRules& rules = *known.rules;
  message->set_manager(Raw(rules.manager));
  message->set_subnet_prefix(rules.subnet_prefix);
  message->set_packet_life(rules.packet_life);
  message->set_is_tailored(rules.needs_sa_query);
  for (const auto& [key, level] : rules.service_levels) {
    v1::PathRules::Partition& partition = *message->add_partitions();
    partition.set_pkey(Raw(key));
    partition.set_service_level(level);
  }
  for (const auto& [keys, ports] : rules.members) {
    v1::PathRules::Members& members = *message->add_members();
    for (const PKey key : keys) members.add_pkeys(Raw(key));
    for (const Guid port : ports) members.add_ports(Raw(port));
  }
}

OptionalPathRules FromProto(const v1::PathRules& message) {
  if (message.manager() == 0 || message.packet_life() > kMaxPacketLife) return {};
  PathRules rules{.manager = Guid{message.manager()},
                  .subnet_prefix = message.subnet_prefix(),
                  .packet_life = static_cast<std::uint8_t>(message.packet_life()),
                  .needs_sa_query = message.is_tailored()};
  for (const v1::PathRules::Partition& partition : message.partitions()) {
    if (partition.service_level() > kMaxServiceLevel) return {};
    rules.service_levels[static_cast<PKey>(partition.pkey())] = partition.service_level();
  }
  for (const v1::PathRules::Members& members : message.members()) {
    std::vector<PKey> keys;
    for (const std::uint32_t key : members.pkeys()) keys.push_back(static_cast<PKey>(key));
    std::vector<Guid>& ports = rules.members[keys];
    for (const std::uint64_t port : members.ports()) ports.push_back(Guid{port});
  }
  for (auto& [keys, ports] : rules.members) std::ranges::sort(ports);
  return {std::make_shared<const PathRules>(std::move(rules))};
}

}  // namespace mapperd
