#include "tools/mapctl/export/placement.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/fabric/hosts.h"
#include "core/util/spelling.h"
#include "fmt/core.h"

namespace mapperd::mapctl {
namespace {

constexpr std::size_t kMaxDigits = 18;  // Slurm reads a name's last digits as one 64-bit number.

bool SuitsSlurm(std::string_view name) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  return !name.empty() && absl::ascii_isalnum(name[0]) && std::ranges::all_of(name, is_plain) &&
         name.size() - (name.find_last_not_of("0123456789") + 1) <= kMaxDigits;
}

// An IPv4 address is returned whole.
std::string WithoutDomain(const std::string& name) {
  const std::string first = name.substr(0, name.find('.'));
  return std::ranges::all_of(first, absl::ascii_isdigit) ? name : first;
}

std::string KeyOf(const std::string& name) { return absl::AsciiStrToLower(WithoutDomain(name)); }

// Keeps the hosts that can be placed, with their ports on switches, and notes the others.
std::vector<Host> UsableHosts(const Fabric& fabric, Placement& placement) {
  std::vector<Host> usable;
  for (const Host& host : HostsOf(fabric)) {
    Host kept{.name = host.name};
    for (std::size_t i = 0; i < host.ports.size(); ++i) {
      if (!host.ports[i]->row) continue;
      kept.ports.push_back(host.ports[i]);
      kept.devices.push_back(host.devices[i]);
    }
    if (host.source == NameSource::kGuid || !SuitsSlurm(host.name)) {
      if (std::ranges::any_of(host.ports, &EndPort::present))
        placement.unnamed.push_back(host.name);
    } else if (kept.ports.empty()) {
      placement.switchless.push_back(host.name);
    } else {
      usable.push_back(std::move(kept));
    }
  }
  return usable;
}

// Slurm knows a node by its short name, unless the site has set another.
void DropDomains(std::vector<Host>& hosts, Placement& placement) {
  std::map<std::string, int> uses;
  for (const Host& host : hosts) ++uses[KeyOf(host.name)];
  for (Host& host : hosts) {
    const std::string name = WithoutDomain(host.name);
    if (name == host.name || uses[KeyOf(name)] > 1 || !SuitsSlurm(name)) continue;
    placement.shortened.push_back(host.name = name);
  }
}

// `hosts` share a short name. Returns the one that `name` means, or null unless exactly one fits.
const Host* Meant(const std::string& name, const std::vector<const Host*>& hosts) {
  for (const Host* host : hosts) {
    if (absl::EqualsIgnoreCase(host->name, name)) return host;
  }
  if (hosts.size() != 1) return nullptr;
  const bool one_is_short =
      WithoutDomain(name) == name || WithoutDomain(hosts[0]->name) == hosts[0]->name;
  return one_is_short ? hosts[0] : nullptr;
}

std::vector<Host> Chosen(const std::vector<Host>& hosts, std::span<const std::string> names,
                         Placement& placement) {
  std::map<std::string, std::vector<const Host*>> by_key;
  for (const Host& host : hosts) by_key[KeyOf(host.name)].push_back(&host);
  std::vector<Host> chosen;
  std::set<const Host*> taken;
  std::set<std::string> unknown;
  for (const std::string& name : names) {
    const Host* host = Meant(name, by_key[KeyOf(name)]);
    if (!host) {
      unknown.insert(name);
    } else if (taken.insert(host).second) {
      chosen.emplace_back(*host).name = name;
    }
  }
  placement.unknown.assign(unknown.begin(), unknown.end());
  return chosen;
}

Placement::Names DevicesOf(const std::vector<Host>& hosts) {
  std::set<std::string, decltype(&NaturalLess)> devices(NaturalLess);
  for (const Host& host : hosts) devices.insert(host.devices.begin(), host.devices.end());
  devices.erase("");
  return {devices.begin(), devices.end()};
}

std::string DefaultRail(const std::vector<Host>& hosts, const Placement::Names& devices) {
  std::map<std::string, int> having;
  int several = 0;
  for (const Host& host : hosts) {
    if (host.ports.size() < 2) continue;
    ++several;
    for (const std::string& device : std::set(host.devices.begin(), host.devices.end())) {
      ++having[device];
    }
  }
  // Counts are capped at a majority, so the first device that most hosts have wins.
  const auto best = std::ranges::max_element(devices, {}, [&](const std::string& device) {
    return std::min(having[device], several / 2 + 1);
  });
  return best == devices.end() || having[*best] == 0 ? "" : *best;
}

class Rail {
 public:
  Rail(const Fabric& fabric, const std::vector<Host>& hosts, std::string name)
      : fabric_(fabric), name_(std::move(name)) {
    std::map<std::size_t, int> positions;
    for (const Host& host : hosts) {
      for (std::size_t i = 0; i < host.ports.size(); ++i) {
        if (!Has(host, i)) continue;
        exists_ = true;
        if (host.ports.size() == 1) continue;  // With one port, the name says nothing of rails.
        std::size_t& largest = largest_host_[*host.ports[i]->row];
        largest = std::max(largest, host.ports.size());
        ++positions[i];
      }
    }
    const auto usual = std::ranges::max_element(positions, {}, [](auto& p) { return p.second; });
    if (usual != positions.end()) position_ = usual->first;
  }

  bool exists() const { return exists_; }

  bool Has(const Host& host, std::size_t i) const {
    const std::string& device = host.devices[i];
    const std::string port = fmt::format("{}:{}", device, Raw(host.ports[i]->id.port));
    return !device.empty() &&
           (absl::EqualsIgnoreCase(name_, device) || absl::EqualsIgnoreCase(name_, port));
  }

  // Returns the index of the port that places the host. Whether the port is up does not matter.
  std::size_t PortOf(const Host& host) const {
    const auto rank = [&](std::size_t i) {
      const bool has = Has(host, i);
      return std::tuple(!has, IsReplaced(host, i), !has && !IsOnRailLeaf(host, i),
                        !has && i != position_);
    };
    return std::ranges::min(std::views::iota(std::size_t{0}, host.ports.size()), {}, rank);
  }

 private:
  // Whether a host of a similar size has the rail on this port's leaf. A host with far fewer ports,
  // such as a management node, numbers its devices differently. Its mlx5_0 may be on any rail's
  // leaf, even one where no other host has that name, so counting the hosts on a leaf is not
  // enough.
  bool IsOnRailLeaf(const Host& host, std::size_t i) const {
    const auto largest = largest_host_.find(*host.ports[i]->row);
    return largest != largest_host_.end() && 2 * largest->second > host.ports.size();
  }

  // A name map may still list an absent adapter that a new one has replaced.
  bool IsReplaced(const Host& host, std::size_t i) const {
    if (!fabric_.Find(host.ports[i]->id.node)->absent_since) return false;
    for (std::size_t other = 0; other < host.ports.size(); ++other) {
      if (host.ports[other]->present && host.devices[other] == host.devices[i]) return true;
    }
    return false;
  }

  const Fabric& fabric_;
  std::string name_;
  bool exists_ = false;
  // For each leaf, the port count of the largest host that has the rail there.
  std::map<Row, std::size_t> largest_host_;
  std::size_t position_ = 0;  // The rail's usual index among a host's ports.
};

absl::Status NoSuchRail(const std::string& rail, const Placement::Names& devices) {
  return absl::InvalidArgumentError(fmt::format(
      "no host has the rail \"{}\"; {}{}", rail,
      devices.empty() ? "no adapter names its device" : "there are " + absl::StrJoin(devices, ", "),
      DidYouMean(rail, devices)));
}

}  // namespace

absl::StatusOr<Placement> PlaceHosts(const Fabric& fabric, const std::string& rail,
                                     std::span<const std::string> only) {
  if (const auto bad = std::ranges::find_if_not(only, SuitsSlurm); bad != only.end()) {
    return absl::InvalidArgumentError(fmt::format("\"{}\" cannot be a node's name in Slurm", *bad));
  }
  Placement placement;
  placement.aggregation_nodes =
      std::ranges::count(fabric.end_ports(), EndPort::Role::kAggregation, &EndPort::role);
  std::vector<Host> hosts = UsableHosts(fabric, placement);
  if (hosts.empty()) {
    return absl::FailedPreconditionError(
        placement.unnamed.empty()
            ? "no host is cabled to a switch, so there is no topology to write"
            : "no host on a switch has a name that Slurm could know; give them names with "
              "--node-name-map");
  }
  if (only.empty()) {
    DropDomains(hosts, placement);
  } else {
    const std::string example = hosts[0].name;
    hosts = Chosen(hosts, only, placement);
    if (hosts.empty()) {
      return absl::FailedPreconditionError(
          fmt::format("the map has none of these hosts; it has names such as {}", example));
    }
  }

  placement.devices = DevicesOf(hosts);
  placement.rail = rail.empty() ? DefaultRail(hosts, placement.devices) : rail;
  const Rail chosen(fabric, hosts, placement.rail);
  if (!rail.empty() && !chosen.exists()) return NoSuchRail(rail, placement.devices);
  for (const Host& host : hosts) {
    const std::size_t port = chosen.PortOf(host);
    placement.hosts[*host.ports[port]->row].push_back(host.name);
    if (chosen.exists() ? !chosen.Has(host, port) : host.ports.size() > 1) {
      placement.off_rail[host.devices[port]].push_back(host.name);
    }
    if (std::ranges::none_of(host.ports, &EndPort::present)) placement.absent.push_back(host.name);
  }
  return placement;
}

}  // namespace mapperd::mapctl
