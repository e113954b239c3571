// MadTransport, implemented over libibumad.
#include <endian.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <poll.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <map>
#include <tuple>
#include <vector>

#include "common/config/settings.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "mapperd/discovery/local_port.h"
#include "mapperd/discovery/smp.h"
#include "mapperd/discovery/transport.h"

namespace mapperd {
namespace {

constexpr unsigned kPhysicalLinkUp = 5;
constexpr std::uint32_t kIsSmDisabled = 1U << 10;

std::vector<LocalPort> ListLocalPorts() {
  std::vector<LocalPort> ports;
  const std::unique_ptr<umad_device_node, decltype(&umad_free_ca_device_list)> devices(
      umad_get_ca_device_list(), umad_free_ca_device_list);
  for (const umad_device_node* device = devices.get(); device != nullptr; device = device->next) {
    umad_ca_t adapter{};
    if (umad_get_ca(device->ca_name, &adapter) < 0) continue;
    for (const umad_port_t* port : adapter.ports) {
      if (port == nullptr) continue;
      ports.push_back({.adapter = device->ca_name,
                       .number = port->portnum,
                       .guid = Guid{be64toh(port->port_guid)},
                       .infiniband = std::string_view(port->link_layer) != "Ethernet",
                       .can_send_smps = (be32toh(port->capmask) & kIsSmDisabled) == 0,
                       // On a switch the local port is port 0, which has no cable.
                       .link_up = port->portnum == 0 || port->phys_state == kPhysicalLinkUp});
    }
    umad_release_ca(&adapter);
  }
  std::ranges::sort(ports, {},
                    [](const LocalPort& port) { return std::tie(port.adapter, port.number); });
  return ports;
}

absl::StatusOr<int> OpenDevice(const LocalPort& port) {
  // libibumad reports every failure of open(2) as EIO, but leaves the cause in errno. Its other
  // errors mean that there is no device to open.
  const int fd = umad_open_port(port.adapter.c_str(), port.number);
  if (fd < 0) return UmadDeviceError(port.name(), fd == -EIO ? errno : ENOENT);
  return fd;
}

class UmadTransport final : public MadTransport {
 public:
  // `gsi_port` is the device for LID-routed MADs, if that is not `port`. It is opened when needed.
  UmadTransport(LocalPort port, std::optional<LocalPort> gsi_port, int fd, int agent)
      : port_(std::move(port)), gsi_port_(std::move(gsi_port)), fds_{fd} {
    agents_[{UMAD_CLASS_SUBN_DIRECTED_ROUTE, false}] = {fd, agent};
  }
  ~UmadTransport() override {
    for (const int fd : fds_) umad_close_port(fd);
  }

  Guid port_guid() const override { return port_.guid; }
  std::string name() const override { return port_.name(); }
  Clock::time_point Now() const override { return Clock::now(); }

  absl::Status Send(const Datagram& datagram, const MadAddress& to,
                    std::chrono::milliseconds timeout) override {
    const umad_hdr header = std::bit_cast<umad_packet>(datagram).mad_hdr;
    ASSIGN_OR_RETURN(const UmadAgent agent, AgentFor(header));
    Buffer buffer{};
    if (header.mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE) {
      umad_set_addr(&buffer, kPermissiveLid, 0, 0, 0);
    } else {
      umad_set_addr(&buffer, Raw(to.lid), static_cast<int>(to.queue_pair), to.service_level,
                    static_cast<int>(to.queue_key));
      umad_set_pkey(&buffer, to.key_index);
    }
    std::memcpy(umad_get_mad(&buffer), datagram.data(), datagram.size());
    // The kernel is asked for no retries, because MadPipeline makes its own.
    const int wait = static_cast<int>(timeout.count());
    if (umad_send(agent.fd, agent.id, &buffer, sizeof datagram, wait, 0) < 0) {
      return UmadDeviceError(name(), errno);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<ReceivedMad>> Receive(Clock::duration wait) override {
    absl::StatusOr<std::optional<ReceivedMad>> received = ReceiveNow();
    if (!received.ok() || received->has_value() || wait <= Clock::duration::zero()) return received;
    // The result of the poll is not needed: the next read shows whether the port has failed.
    const int ms = static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(wait).count());
    if (fds_.size() == 1) {
      umad_poll(fds_[0], ms);
    } else {
      std::array both = {pollfd{umad_get_fd(fds_[0]), POLLIN, 0},
                         pollfd{umad_get_fd(fds_[1]), POLLIN, 0}};
      poll(both.data(), both.size(), ms);
    }
    return ReceiveNow();
  }

 private:
  struct alignas(ib_user_mad) Buffer {
    std::array<std::uint8_t, sizeof(ib_user_mad) + sizeof(Datagram)> bytes;
  };
  struct UmadAgent {
    int fd = 0;
    int id = 0;
  };

  absl::StatusOr<std::optional<ReceivedMad>> ReceiveNow() {
    for (const int fd : fds_) {
      Buffer buffer{};
      int length = sizeof(Datagram);
      const int result = umad_recv(fd, &buffer, &length, 0);
      if (result == -EWOULDBLOCK || result == -EINTR) continue;
      if (result < 0) return UmadDeviceError(name(), -result);
      const ib_mad_addr_t& from = *umad_get_mad_addr(&buffer);
      ReceivedMad received{
          .lost = umad_status(&buffer) != 0,
          .from = {Lid{be16toh(from.lid)}, from.sl, be32toh(from.qpn), from.pkey_index}};
      std::memcpy(received.datagram.data(), umad_get_mad(&buffer), received.datagram.size());
      return received;
    }
    return std::nullopt;
  }

  // Returns the umad agent for the MAD, and registers it on first use. The kernel gives a port's
  // unsolicited MADs of one class and method to a single agent, so registering for the SA's Reports
  // shuts other programs out. Only a subscription therefore uses an agent that does so.
  absl::StatusOr<UmadAgent> AgentFor(const umad_hdr& header) {
    const bool takes_reports =
        header.mgmt_class == UMAD_CLASS_SUBN_ADM && header.method != UMAD_METHOD_GET;
    const std::pair<std::uint8_t, bool> kind{header.mgmt_class, takes_reports};
    if (const auto known = agents_.find(kind); known != agents_.end()) return known->second;
    if (gsi_port_ && fds_.size() == 1) {
      ASSIGN_OR_RETURN(const int fd, OpenDevice(*gsi_port_));
      fds_.push_back(fd);
    }
    umad_reg_attr wanted{.mgmt_class = header.mgmt_class,
                         .mgmt_class_version = header.class_version,
                         .method_mask = {takes_reports ? 1U << UMAD_METHOD_REPORT : 0U}};
    std::uint32_t agent = 0;
    const int cause = umad_register2(fds_.back(), &wanted, &agent);
    if (cause == 0) return agents_[kind] = UmadAgent{fds_.back(), static_cast<int>(agent)};
    const std::string device = gsi_port_.value_or(port_).name();
    if (!takes_reports || cause != EINVAL) return UmadDeviceError(device, cause);
    return absl::AlreadyExistsError(fmt::format("another program takes those for {}", device));
  }

  LocalPort port_;
  std::optional<LocalPort> gsi_port_;
  std::vector<int> fds_;  // Of `port_`, and then of `gsi_port_`.
  // By management class, and by whether the agent takes Reports.
  std::map<std::pair<std::uint8_t, bool>, UmadAgent> agents_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MadTransport>> OpenUmad(const ProbeOptions& options) {
  using std::chrono_literals::operator""ms;
  if (options.window < 1 || options.window > kMaxProbeWindow || options.timeout < 1ms ||
      options.timeout > 60'000ms || options.retries < 0 || options.retries > 100) {
    return absl::InvalidArgumentError(fmt::format(
        "probes need a window of 1 to {}, a timeout of 1 ms to 60 s, and 0 to 100 retries",
        kMaxProbeWindow));
  }
  const std::vector<LocalPort> ports = ListLocalPorts();
  ASSIGN_OR_RETURN(const LocalPort port, ChooseLocalPort(ports, options));
  ASSIGN_OR_RETURN(const int fd, OpenDevice(port));
  const int agent = umad_register(fd, UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1, 0, nullptr);
  if (agent < 0) {
    const int cause = errno;
    umad_close_port(fd);
    return UmadDeviceError(port.name(), cause);
  }
  return std::make_unique<UmadTransport>(port, GeneralServicesPortOf(port, ports), fd, agent);
}

}  // namespace mapperd
