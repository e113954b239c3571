#include "mapperd/inventory/interfaces.h"

#include <arpa/inet.h>
#include <linux/if.h>
#include <linux/if_arp.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory>
#include <set>

#include "fmt/core.h"

namespace mapperd {
namespace {

using Cache = std::unique_ptr<nl_cache, decltype([](nl_cache* cache) { nl_cache_free(cache); })>;

// An IPoIB hardware address is a queue pair's number and the port's GID (RFC 4391, section 9.1.1).
Guid PortGuidOf(rtnl_link* link) {
  constexpr unsigned kAddressBytes = 20;
  const nl_addr* address = rtnl_link_get_addr(link);
  if (rtnl_link_get_arptype(link) != ARPHRD_INFINIBAND || address == nullptr ||
      nl_addr_get_len(address) != kAddressBytes) {
    return Guid{};
  }
  std::uint64_t guid = 0;
  const auto* bytes = static_cast<const char*>(nl_addr_get_binary_addr(address));
  std::memcpy(&guid, bytes + kAddressBytes - sizeof guid, sizeof guid);
  return Guid{be64toh(guid)};
}

NetDevice DeviceOf(rtnl_link* link) {
  const char* kind = rtnl_link_get_type(link);
  int other_namespace = 0;  // An index from another namespace means nothing in this one.
  const bool parent_is_here = rtnl_link_get_link_netnsid(link, &other_namespace) != 0;
  return {.index = rtnl_link_get_ifindex(link),
          .kind = kind == nullptr ? "" : kind,
          .parent = parent_is_here ? rtnl_link_get_link(link) : 0,
          .master = rtnl_link_get_master(link),
          .interface = {.name = rtnl_link_get_name(link), .port = PortGuidOf(link)}};
}

// Returns "ADDRESS/PREFIX", or nothing for a link-local, temporary or tentative address.
std::optional<std::string> StableAddress(rtnl_addr* address) {
  const int family = rtnl_addr_get_family(address);
  const nl_addr* local = rtnl_addr_get_local(address);
  // In IPv4 the bit of IFA_F_TEMPORARY marks an ordinary second address.
  const unsigned transient_flags = family == AF_INET6 ? IFA_F_TEMPORARY | IFA_F_TENTATIVE : 0;
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (local == nullptr || rtnl_addr_get_scope(address) != RT_SCOPE_UNIVERSE ||
      (rtnl_addr_get_flags(address) & transient_flags) != 0 ||
      inet_ntop(family, nl_addr_get_binary_addr(local), text.data(), text.size()) == nullptr ||
      std::string_view(text.data()).starts_with("169.254.")) {
    return std::nullopt;
  }
  return fmt::format("{}/{}", text.data(), rtnl_addr_get_prefixlen(address));
}

// Returns the indexes of the network cards, and of the VLANs, bonds and bridges built on them.
std::set<int> BackedByHardware(const std::vector<NetDevice>& devices) {
  std::set<int> found;
  for (std::size_t before = -1; std::exchange(before, found.size()) != found.size();) {
    for (const NetDevice& device : devices) {
      if (device.kind.empty() || device.kind == "ipoib" || found.contains(device.parent)) {
        found.insert(device.index);
      }
      if (device.master != 0 && found.contains(device.index)) found.insert(device.master);
    }
  }
  return found;
}

}  // namespace

absl::StatusOr<std::vector<NetDevice>> ReadNetDevices() {
  const std::unique_ptr<nl_sock, decltype(&nl_socket_free)> socket(nl_socket_alloc(),
                                                                   nl_socket_free);
  nl_cache* links = nullptr;
  nl_cache* addresses = nullptr;
  int error = socket ? nl_connect(socket.get(), NETLINK_ROUTE) : -NLE_NOMEM;
  if (error == 0) error = rtnl_link_alloc_cache(socket.get(), AF_UNSPEC, &links);
  if (error == 0) error = rtnl_addr_alloc_cache(socket.get(), &addresses);
  const std::array<Cache, 2> owned = {Cache(links), Cache(addresses)};
  if (error != 0) {
    return absl::UnavailableError(
        fmt::format("cannot list the network interfaces: {}", nl_geterror(error)));
  }

  std::map<int, std::set<std::string>> texts;
  for (nl_object* at = nl_cache_get_first(addresses); at != nullptr; at = nl_cache_get_next(at)) {
    auto* address = reinterpret_cast<rtnl_addr*>(at);
    if (const auto text = StableAddress(address)) {
      texts[rtnl_addr_get_ifindex(address)].insert(*text);
    }
  }
  std::vector<NetDevice> devices;
  for (nl_object* at = nl_cache_get_first(links); at != nullptr; at = nl_cache_get_next(at)) {
    auto* link = reinterpret_cast<rtnl_link*>(at);
    // An interface that is administratively down keeps its IPv4 addresses, so check IFF_UP. The
    // carrier is ignored, because the port's state already reports it.
    if ((rtnl_link_get_flags(link) & (IFF_LOOPBACK | IFF_UP)) != IFF_UP) continue;
    NetDevice& device = devices.emplace_back(DeviceOf(link));
    device.interface.addresses.assign(texts[device.index].begin(), texts[device.index].end());
  }
  return devices;
}

std::vector<HostReport::Interface> StableInterfaces(const std::vector<NetDevice>& devices,
                                                    const std::vector<std::string>& declared) {
  const std::set<int> hardware = BackedByHardware(devices);
  std::vector<HostReport::Interface> stable;
  for (const NetDevice& device : devices) {
    const bool is_declared = std::ranges::count(declared, device.interface.name) > 0;
    if (!device.interface.addresses.empty() &&
        (is_declared || hardware.empty() || hardware.contains(device.index))) {
      stable.emplace_back(device.interface).is_declared = is_declared;
    }
  }
  return stable;
}

}  // namespace mapperd
