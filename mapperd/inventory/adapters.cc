#include "mapperd/inventory/adapters.h"

#include <fcntl.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <fstream>
#include <span>

#include "common/base/files.h"
#include "core/fabric/pkey_bits.h"
#include "core/util/printable.h"

namespace mapperd {
namespace {

PortState StateOf(ibv_port_state state) {
  if (state == IBV_PORT_INIT) return PortState::kInit;
  if (state == IBV_PORT_ARMED) return PortState::kArmed;
  const bool is_active = state == IBV_PORT_ACTIVE || state == IBV_PORT_ACTIVE_DEFER;
  return is_active ? PortState::kActive : PortState::kDown;
}

// Drains the event queue, and returns whether the device is still alive. The other events need no
// handling, since the caller reads every port again.
bool DrainEvents(ibv_context* context) {
  ibv_async_event event{};
  while (ibv_get_async_event(context, &event) == 0) {
    ibv_ack_async_event(&event);
    if (event.event_type == IBV_EVENT_DEVICE_FATAL) return false;
  }
  return errno == EAGAIN;
}

// Sets the PCI address and NUMA node of `port`. A software device has neither.
void ReadLocation(const ibv_device& device, HostReport::Port& port) {
  if (device.ibdev_path[0] == '\0') return;
  const std::filesystem::path parent = std::filesystem::path(device.ibdev_path) / "device";
  std::error_code missing;
  if (std::filesystem::canonical(parent / "subsystem", missing).filename() != "pci") return;
  port.pci_address = Printable(std::filesystem::canonical(parent, missing).filename().string());
  int node = -1;  // The kernel also reports -1 when it does not know.
  if (std::ifstream(parent / "numa_node") >> node && node >= 0) port.numa_node = node;
}

// Returns the port's valid P_Keys, or none at all if any slot cannot be read.
std::vector<PKey> QueryKeys(ibv_context* context, int port, int slots) {
  std::vector<PKey> keys;
  for (int slot = 0; slot < slots; ++slot) {
    __be16 key = 0;
    if (ibv_query_pkey(context, port, slot, &key) != 0) return {};
    if ((be16toh(key) & kPartitionBits) != 0) keys.push_back(PKey{be16toh(key)});
  }
  return keys;
}

// Sets errno on failure.
std::optional<std::vector<AdapterPort>> QueryPorts(ibv_context* context, const std::string& name) {
  ibv_device_attr device{};
  if (errno = ibv_query_device(context, &device); errno != 0) return std::nullopt;
  std::vector<AdapterPort> ports;
  for (int number = 1; number <= std::min<int>(device.phys_port_cnt, kMaxPorts); ++number) {
    ibv_port_attr port{};
    if (errno = ibv_query_port(context, number, &port); errno != 0) return std::nullopt;
    // A port's first GID ends in its GUID. A virtual function may have been given none yet.
    ibv_gid gid{};
    if (ibv_query_gid(context, number, 0, &gid) != 0 || gid.global.interface_id == 0) continue;
    HostReport::Port identity{Guid{be64toh(gid.global.interface_id)}, name, PortNum(number)};
    ReadLocation(*context->device, identity);
    // The SM may not set the subnet prefix and the P_Keys until the port becomes active.
    if (StateOf(port.state) == PortState::kActive && port.link_layer != IBV_LINK_LAYER_ETHERNET) {
      identity.subnet_prefix = be64toh(gid.global.subnet_prefix);
      identity.keys = QueryKeys(context, number, port.pkey_tbl_len);
    }
    ports.push_back({.identity = std::move(identity),
                     .state = StateOf(port.state),
                     .lid = IsUnicast(Lid{port.lid}) ? Lid{port.lid} : Lid{},
                     .sm_lid = IsUnicast(Lid{port.sm_lid}) ? Lid{port.sm_lid} : Lid{}});
  }
  return ports;
}

}  // namespace

void Adapters::Close::operator()(ibv_context* context) const { ibv_close_device(context); }

absl::Status Adapters::Read(ibv_device* listed, const std::string& name, Device& device) {
  // Reloading a driver creates a new device with the old name.
  if (device.context && (device.context->device != listed || !DrainEvents(device.context.get()))) {
    device.context.reset();
  }
  if (!device.context) {
    device.context.reset(ibv_open_device(listed));
    if (!device.context || fcntl(device.context->async_fd, F_SETFL, O_NONBLOCK) != 0) {
      return FileError("open the adapter", name);
    }
  }
  auto ports = QueryPorts(device.context.get(), name);
  if (!ports) return FileError("read the ports of the adapter", name);
  // A port that goes down keeps its last subnet prefix and P_Keys. Otherwise every flap would
  // change the report. WithReports does the same on the coordinator, but only for ports in its map,
  // which excludes the ports on other subnets.
  for (AdapterPort& port : *ports) {
    for (const AdapterPort& before : device.ports) {
      if (port.state == PortState::kActive || before.identity.guid != port.identity.guid) continue;
      port.identity.subnet_prefix = before.identity.subnet_prefix;
      port.identity.keys = before.identity.keys;
    }
  }
  device.ports = *std::move(ports);
  return absl::OkStatus();
}

absl::Status Adapters::Refresh() {
  int count = 0;
  const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> list(
      ibv_get_device_list(&count), ibv_free_device_list);
  if (!list && errno != ENOSYS) {
    absl::Status failure = FileError("list", "the adapters");
    // Close the devices, or their unread events would wake the caller again at once.
    for (auto& [name, device] : devices_) device.context.reset();
    return failure;
  }
  absl::Status error;
  std::map<std::string, Device> present;
  for (ibv_device* listed : std::span(list.get(), list ? count : 0)) {
    const std::string name = Printable(ibv_get_device_name(listed));
    Device& device = present[name] = std::move(devices_[name]);
    if (const absl::Status read = Read(listed, name, device); !read.ok()) {
      error.Update(read);
      device.context.reset();
      for (AdapterPort& port : device.ports) port = {.identity = port.identity};
    }
  }
  devices_ = std::move(present);
  return error;
}

std::vector<AdapterPort> Adapters::Ports() const {
  std::vector<AdapterPort> ports;
  for (const auto& [name, device] : devices_) {
    ports.insert(ports.end(), device.ports.begin(), device.ports.end());
  }
  return ports;
}

std::vector<int> Adapters::EventDescriptors() const {
  std::vector<int> descriptors;
  for (const auto& [name, device] : devices_) {
    if (device.context) descriptors.push_back(device.context->async_fd);
  }
  return descriptors;
}

}  // namespace mapperd
