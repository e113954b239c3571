#include "libmapclient/src/reach.h"

#include <algorithm>
#include <set>

#include "libmapclient/src/choices.h"
#include "libmapclient/src/usable.h"

namespace mapclient {
namespace {

using Endpoints = std::array<Endpoint, 2>;
using Ports = std::vector<const HostTable::Port*>;

bool IsActive(const HostTable::Port& port) { return port.state == MAPC_PORT_ACTIVE; }

// Two clusters share a fabric if some port is Active in both maps, since a map has every port of
// its subnet, including other clusters'. An adapter that has only moved is no longer Active in the
// map that remembers it. Equal subnet prefixes prove nothing, because most sites keep the default.
bool ShareFabric(const HostTable& one, const HostTable& other) {
  if (&one == &other) return true;
  std::set<std::pair<std::uint64_t, std::uint16_t>> seen;
  for (const HostTable::Host& host : one.hosts) {
    for (const HostTable::Port& port : host.ports) {
      if (IsActive(port)) seen.emplace(port.guid, port.lid);
    }
  }
  return std::ranges::any_of(other.hosts, [&](const HostTable::Host& host) {
    return std::ranges::any_of(host.ports, [&](const HostTable::Port& port) {
      return IsActive(port) && seen.contains({port.guid, port.lid});
    });
  });
}

Ports UsablePorts(const HostTable::Host& host) {
  Ports ports;
  for (const HostTable::Port& port : host.ports) {
    if (IsUsablePort(port.state, port.drained, host.state)) ports.push_back(&port);
  }
  return ports;
}

// Only an agent can report that a port has no verbs device.
bool MayHaveVerbs(const HostTable::Host& host, const HostTable::Port& port) {
  return !host.has_agent || (port.has_verbs && IsSafeName(port.device));
}

struct FabricPath {
  std::optional<Route> best;  // The best between any two ports.
  std::optional<Route> rdma;  // The best between ports with verbs, if any may work.
  std::array<std::set<std::string>, 2> devices;  // Each end's known devices on such routes.
};

FabricPath FindFabricPath(const Endpoints& endpoints, const RouteFinder& routes) {
  FabricPath path;
  const Ports far = UsablePorts(endpoints[1].host);
  for (const HostTable::Port* a : UsablePorts(endpoints[0].host)) {
    for (const HostTable::Port* b : far) {
      const Route route = routes(a->guid, b->guid);
      path.best = std::min(path.best.value_or(route), route);
      if (route > Route::kUnknown || !MayHaveVerbs(endpoints[0].host, *a) ||
          !MayHaveVerbs(endpoints[1].host, *b)) {
        continue;
      }
      path.rdma = std::min(path.rdma.value_or(route), route);
      for (const int end : {0, 1}) {
        const HostTable::Port& port = end == 0 ? *a : *b;
        if (!endpoints[end].host.has_agent) continue;
        path.devices[end].insert(port.device + ':' + std::to_string(port.number));
      }
    }
  }
  return path;
}

std::string WhyNoRdma(const Endpoints& endpoints, bool share_fabric, const FabricPath& path) {
  for (const Endpoint& endpoint : endpoints) {
    if (UsablePorts(endpoint.host).empty()) return endpoint.name() + " has no Active port";
  }
  if (!share_fabric) return "their fabrics are separate: no port is Active in both maps";
  if (path.best == Route::kMissing) return "the fabric has no route between them";
  if (path.best == Route::kPartitioned) return "their ports share no partition";
  return "they are on one fabric, but no route joins verbs devices of both";
}

// Fills in one host's devices, address and environment variables.
void ConfigureEnd(mapc_reach::End& end, const std::set<std::string>& devices,
                  const HostTable::Address* address, bool is_rdma) {
  OwnDevices own{.verbs = {devices.begin(), devices.end()}};
  end.devices = Join(own.verbs);
  if (address) {
    end.interface = address->interface;
    end.address = address->text;
    end.network = RangeOf(*address);
    own.interfaces = {end.interface};
    if (!address->is_ipv6()) own.networks = {end.network};
  }
  std::vector<Choice> choices = Choose(own, "");
  if (!is_rdma) std::ranges::move(ChooseTcp(), std::back_inserter(choices));
  for (const Choice& choice : choices) {
    if (!choice.value.empty()) end.settings.push_back(choice.name + '=' + choice.value);
  }
  std::ranges::sort(end.settings);
}

void SetAnswer(mapc_reach& reach, mapc_reach_kind kind, mapc_reach_cause cause, std::string text) {
  reach.kind = kind;
  reach.cause = cause;
  reach.text = std::move(text);
}

void UseRdma(const Endpoints& endpoints, const FabricPath& fabric, const IpPaths& ip,
             mapc_reach& reach) {
  reach.verified = fabric.rdma == Route::kWorks;
  SetAnswer(reach, MAPC_REACH_RDMA, MAPC_CAUSE_NONE,
            reach.verified
                ? "RDMA on one InfiniBand subnet"
                : "RDMA on one InfiniBand subnet; unverified, as its routes are unknown");
  for (const int end : {0, 1}) {
    ConfigureEnd(reach.ends[end], fabric.devices[end], ip.best ? ip.best->addresses[end] : nullptr,
                 true);
    if (endpoints[end].host.has_agent) continue;
    reach.notes.push_back(endpoints[end].name() +
                          " has no agent, so its devices and addresses are unknown");
  }
  if (!endpoints[0].host.has_agent || !endpoints[1].host.has_agent) return;
  if (!ip.best || ip.best->is_routed) {
    reach.notes.emplace_back("they share no IP network, which some runtimes need to connect");
  }
}

void UseIp(const IpPath& path, mapc_reach& reach) {
  for (const int end : {0, 1}) ConfigureEnd(reach.ends[end], {}, path.addresses[end], false);
  reach.verified = path.is_verified;
  const std::string& network = reach.ends[0].network;
  if (path.is_routed) {
    return SetAnswer(reach, MAPC_REACH_ROUTED, MAPC_CAUSE_NONE,
                     "TCP through a router between " + network + " and " + reach.ends[1].network +
                         "; unverified, as no map shows whether there is one");
  }
  SetAnswer(reach, MAPC_REACH_IP, MAPC_CAUSE_NONE,
            "TCP on " + network +
                (path.is_verified ? ", over IPoIB"
                                  : "; unverified, as no map shows that it is one network"));
}

void ExplainNoNetwork(const Endpoints& endpoints, const FabricPath& fabric, const IpPaths& ip,
                      mapc_reach& reach) {
  for (const Endpoint& endpoint : endpoints) {
    if (endpoint.host.has_agent) continue;
    return SetAnswer(reach, MAPC_REACH_UNKNOWN, MAPC_CAUSE_NO_AGENT,
                     "unknown: " + endpoint.name() + " has no agent to report its addresses");
  }
  const auto none = [&](mapc_reach_cause cause, const std::string& why) {
    SetAnswer(reach, MAPC_REACH_NONE, cause, "no network: " + why);
  };
  if (fabric.best > Route::kUnknown) {
    return none(fabric.best == Route::kMissing ? MAPC_CAUSE_NO_ROUTE : MAPC_CAUSE_PARTITIONED,
                "the fabric does not join them, and they have no other");
  }
  if (!ip.overlaps.empty()) return none(MAPC_CAUSE_OVERLAP, "their address ranges overlap");
  none(MAPC_CAUSE_NO_ADDRESS, "they have no usable addresses of one IP version");
}

}  // namespace

mapc_reach FindReach(const Endpoint& from, const Endpoint& to, const RouteFinder& routes) {
  const Endpoints endpoints = {from, to};
  mapc_reach reach{.ends = {{{from.name()}, {to.name()}}}};
  for (const Endpoint& endpoint : endpoints) {
    if (endpoint.host.state != MAPC_HOST_DOWN) continue;
    SetAnswer(reach, MAPC_REACH_NONE, MAPC_CAUSE_HOST_DOWN,
              "no network: " + endpoint.name() + " is down, with no link on its fabric");
    return reach;
  }
  const bool share_fabric = ShareFabric(from.table, to.table);
  if (share_fabric && from.host.SharesPortWith(to.host)) {
    SetAnswer(reach, MAPC_REACH_SAME_HOST, MAPC_CAUSE_NONE, "they are one host");
    reach.verified = true;
    return reach;
  }
  const FabricPath fabric = share_fabric ? FindFabricPath(endpoints, routes) : FabricPath();
  const IpPaths ip = FindIpPaths(from, to, share_fabric, routes);
  if (fabric.rdma) {
    UseRdma(endpoints, fabric, ip, reach);
  } else {
    reach.notes.push_back("no RDMA: " + WhyNoRdma(endpoints, share_fabric, fabric));
    ip.best ? UseIp(*ip.best, reach) : ExplainNoNetwork(endpoints, fabric, ip, reach);
  }
  if (!ip.best || (!fabric.rdma && !ip.best->is_verified)) {
    reach.notes.insert(reach.notes.end(), ip.overlaps.begin(), ip.overlaps.end());
  }
  for (const Endpoint& endpoint : endpoints) {
    if (endpoint.host.state == MAPC_HOST_DRAINED)
      reach.notes.push_back(endpoint.name() + " is drained");
  }
  return reach;
}

}  // namespace mapclient
