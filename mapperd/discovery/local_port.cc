#include "mapperd/discovery/local_port.h"

#include <algorithm>
#include <cerrno>
#include <functional>
#include <iterator>
#include <system_error>
#include <vector>

namespace mapperd {
namespace {

std::string Names(std::span<const LocalPort> ports) {
  std::string names;
  for (const LocalPort& port : ports) names += (names.empty() ? "" : ", ") + port.name();
  return names;
}

bool ArePaired(const LocalPort& smi, const LocalPort& gsi) {
  return smi.can_send_smps && !gsi.can_send_smps && smi.guid == gsi.guid && smi.guid != Guid{};
}

}  // namespace

absl::StatusOr<LocalPort> ChooseLocalPort(std::span<const LocalPort> ports,
                                          const ProbeOptions& options) {
  if (ports.empty()) {
    return absl::NotFoundError(
        "this machine has no InfiniBand adapter: run on a node of the fabric, and check with "
        "ibstat that the adapter's driver is loaded");
  }
  std::vector<LocalPort> left(ports.begin(), ports.end());
  const auto keep = [&](auto wanted) {
    std::vector<LocalPort> kept = left;
    std::erase_if(kept, std::not_fn(wanted));
    if (!kept.empty()) left = kept;
    return !kept.empty();
  };
  if (!options.adapter.empty() &&
      !keep([&](const LocalPort& port) { return port.adapter == options.adapter; })) {
    return absl::InvalidArgumentError(fmt::format("there is no adapter '{}': choose among {}",
                                                  Printable(options.adapter), Names(left)));
  }
  if (options.port != 0 &&
      !keep([&](const LocalPort& port) { return port.number == options.port; })) {
    return absl::InvalidArgumentError(
        fmt::format("there is no port {}: choose among {}", options.port, Names(left)));
  }
  if (!keep(&LocalPort::infiniband)) {
    return absl::NotFoundError(
        fmt::format("the link layer is Ethernet on {}: use an InfiniBand port", Names(left)));
  }
  if (std::ranges::none_of(left, &LocalPort::can_send_smps)) {
    for (const LocalPort& gsi : std::vector(left)) {
      std::ranges::copy_if(ports, std::back_inserter(left),
                           [&](const LocalPort& smi) { return ArePaired(smi, gsi); });
    }
  }
  if (!keep(&LocalPort::can_send_smps)) {
    return absl::PermissionDeniedError(fmt::format(
        "subnet management is disabled on {}, and no other device has that port's GUID. On a "
        "virtual function, use the physical adapter. On an XDR adapter, create its SMI "
        "device with `rdma dev add NAME type SMI parent ADAPTER`",
        Names(left)));
  }
  if (!keep(&LocalPort::link_up)) return LinkDownError(Names(left));
  return left.front();
}

std::optional<LocalPort> GeneralServicesPortOf(const LocalPort& chosen,
                                               std::span<const LocalPort> ports) {
  const auto found =
      std::ranges::find_if(ports, [&](const LocalPort& gsi) { return ArePaired(chosen, gsi); });
  return found == ports.end() ? std::nullopt : std::optional(*found);
}

absl::Status LinkDownError(std::string_view port_name) {
  return absl::UnavailableError(fmt::format(
      "the link is down on {}: check the cable and the switch, or choose another port", port_name));
}

absl::Status UmadDeviceError(std::string_view port_name, int cause) {
  if (cause == EACCES || cause == EPERM) {
    return absl::PermissionDeniedError(
        fmt::format("no permission to open the umad device of {}: run as root, or let this user "
                    "read and write /dev/infiniband/umad*",
                    port_name));
  }
  if (cause == EPROTONOSUPPORT) {
    return absl::FailedPreconditionError(fmt::format(
        "{} sends only subnet management packets, and no other device has its port GUID",
        port_name));
  }
  if (cause == ENOENT) {
    return absl::NotFoundError(
        fmt::format("{} has no umad device: run 'modprobe ib_umad', and in a container pass "
                    "/dev/infiniband in",
                    port_name));
  }
  return absl::UnavailableError(
      fmt::format("cannot use the umad device of {}: {}; check the adapter with ibstat", port_name,
                  std::generic_category().message(cause)));
}

}  // namespace mapperd
