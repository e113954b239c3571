#include "libmapclient/src/own_devices.h"

#include <arpa/inet.h>
#include <ifaddrs.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <tuple>

#include "libmapclient/src/snapshot.h"
#include "libmapclient/src/usable.h"
#include "mapclient.hpp"

namespace mapclient {
namespace {

struct DeviceSet {
  std::set<std::string> verbs;
  // Each entry is whether the address is IPv6, its network, and its interface.
  std::set<std::tuple<bool, std::string, std::string>> addresses;
};

// Rejects the characters that have a special meaning in some runtime's list of devices.
bool IsPlainName(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return c > ' ' && c <= '~' && std::string_view(",;=^\\").find(c) == std::string_view::npos;
  });
}

std::string NetworkOf(in_addr bits, std::uint32_t prefix_length) {
  bits.s_addr &= htonl(static_cast<std::uint32_t>(0xffff'ffff'0000'0000 >> prefix_length));
  std::array<char, INET_ADDRSTRLEN> text{};
  inet_ntop(AF_INET, &bits, text.data(), text.size());
  return std::string(text.data()) + '/' + std::to_string(prefix_length);
}

std::string NetworkOf(const mapc_address& address) {
  in_addr bits{};
  if (inet_pton(AF_INET, address.text, &bits) != 1 || address.prefix_length > 32) return "";
  return NetworkOf(bits, address.prefix_length);
}

// Adds this host's devices in one subnet to `found`. Returns the explanation to give if none is
// found.
std::string AddSubnet(const char* run_dir, DeviceSet& found) {
  std::unique_ptr<mapc_snapshot> map;
  std::uint32_t self = 0;
  mapc_host host{};
  mapc_status status = OpenSnapshot(run_dir, map);
  if (status == MAPC_OK) status = mapc_snapshot_self(map.get(), &self);
  if (status == MAPC_ERR_UNKNOWN_HOST) return "this host has no port on the fabric";
  if (status == MAPC_OK) status = mapc_snapshot_host(map.get(), self, &host, sizeof(host));
  std::vector<mapc_port> ports(host.ports);
  for (std::uint32_t i = 0; status == MAPC_OK && i < ports.size(); ++i) {
    status = mapc_snapshot_port(map.get(), self, i, &ports[i], sizeof(mapc_port));
  }
  std::vector<mapc_address> addresses(host.addresses);
  for (std::uint32_t i = 0; status == MAPC_OK && i < addresses.size(); ++i) {
    status = mapc_snapshot_address(map.get(), self, i, &addresses[i], sizeof(mapc_address));
  }
  if (status != MAPC_OK) return std::string(run_dir) + ": " + mapc_status_text(status);

  const auto usable = [&](const mapc_port& port) {
    return IsUsablePort(port.state, port.drained, host.state);
  };
  if (std::ranges::none_of(ports, usable)) return "no port of this host is Active";
  for (const mapc_port& port : ports) {
    if (usable(port) && port.has_verbs && IsPlainName(port.device)) {
      found.verbs.insert(std::string(port.device) + ':' + std::to_string(port.number));
    }
  }
  for (const mapc_address& address : addresses) {
    if (address.network == MAPC_NETWORK_FABRIC && IsPlainName(address.interface) &&
        (address.port >= ports.size() || usable(ports[address.port]))) {
      found.addresses.emplace(address.is_ipv6 != 0, NetworkOf(address), address.interface);
    }
  }
  return "this host has neither a verbs device nor an IP address on the fabric";
}

void AddOnce(std::vector<std::string>& list, const std::string& item) {
  if (!item.empty() && std::ranges::count(list, item) == 0) list.push_back(item);
}

}  // namespace

OwnDevices FindOwnDevices(const char* run_dir) {
  const auto subnets = Subnets(run_dir);
  if (!subnets) return {.why_none = mapc_status_text(subnets.status())};
  OwnDevices own{.why_none = "no mapperd has published a map in " + ChooseRunDir(run_dir).native()};
  DeviceSet found;
  for (const std::string& folder : *subnets) {
    std::string why = AddSubnet(folder.c_str(), found);
    if (folder == subnets->front()) own.why_none = std::move(why);
  }
  own.verbs.assign(found.verbs.begin(), found.verbs.end());
  for (const auto& [is_ipv6, network, interface] : found.addresses) {
    // Runtimes prefer IPv4, and most builds of Open MPI do not support IPv6.
    if (is_ipv6 && !own.networks.empty()) break;
    AddOnce(own.interfaces, interface);
    AddOnce(own.networks, network);
  }
  return own;
}

std::vector<std::string> NetworksWithOwnAddress(std::vector<std::string> networks) {
  ifaddrs* first = nullptr;
  if (networks.empty() || getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
  const auto bits = [](const sockaddr* of) {
    return reinterpret_cast<const sockaddr_in*>(of)->sin_addr;
  };
  std::set<std::string> own;
  for (const ifaddrs* at = first; at; at = at->ifa_next) {
    if (!at->ifa_addr || !at->ifa_netmask || at->ifa_addr->sa_family != AF_INET) continue;
    own.insert(NetworkOf(bits(at->ifa_addr), std::popcount(bits(at->ifa_netmask).s_addr)));
  }
  std::erase_if(networks, [&](const std::string& network) { return !own.contains(network); });
  return networks;
}

}  // namespace mapclient
