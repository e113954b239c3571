#include "core/fabric/hosts.h"

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/fabric/host_report.h"

namespace mapperd {
namespace {

// What an installer or an initial RAM disk calls a host until it has a name.
constexpr std::array<std::string_view, 10> kDefaultNames = {
    "localhost", "ubuntu", "ubuntu-server", "debian", "fedora",
    "archlinux", "linux",  "install",       "none",   "unknown"};
// The first words of factory strings, in the makers' own letter case.
constexpr std::array<std::string_view, 9> kVendors = {"Mellanox", "NVIDIA",      "QLogic",
                                                      "Intel",    "Cornelis",    "Voltaire",
                                                      "Topspin",  "SilverStorm", "InfiniPath"};
constexpr std::array<std::string_view, 10> kDevicePrefixes = {
    "hca", "mlx", "mthca", "qib", "hfi", "ipath", "ib", "roce", "rdma", "rail"};

std::vector<std::string> Words(std::string_view text) {
  return absl::StrSplit(std::string(text), absl::ByAnyChar(" \t"), absl::SkipEmpty());
}

bool IsDevice(const std::string& word) {
  const std::string lower = absl::AsciiStrToLower(word);
  return std::ranges::any_of(word, absl::ascii_isdigit) &&
         std::ranges::any_of(kDevicePrefixes,
                             [&](auto prefix) { return lower.starts_with(prefix); });
}

bool StartsWithName(const std::vector<std::string>& words) {
  if (words.empty() || words[0].empty() || std::ranges::count(words, "Technologies") > 0)
    return false;
  const std::string& word = words[0];
  const std::string lower = absl::AsciiStrToLower(word);
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  // If a host's name is empty, its device name is the only word.
  const bool device_alone = words.size() == 1 && IsDevice(word) &&
                            (word.starts_with("HCA-") || absl::StrContains(word, '_'));
  return absl::ascii_isalnum(word[0]) && std::ranges::all_of(word, allowed) && !device_alone &&
         !lower.starts_with("0x") && std::ranges::count(kVendors, word) == 0 &&
         std::ranges::count(kDefaultNames, lower.substr(0, lower.find('.'))) == 0;
}

std::string ReportedDevice(const Node& adapter, Guid port) {
  if (!adapter.reported.host || port == Guid{}) return "";
  const auto& ports = adapter.reported.host->ports;
  const auto found = std::ranges::find(ports, port, &HostReport::Port::guid);
  return found == ports.end() ? "" : Printable(found->device);
}

NameClaim Claim(const Node& adapter, bool by_agent) {
  const std::vector<std::string> described = Words(adapter.description);
  const std::vector<std::string> mapped = Words(adapter.mapped_name);
  NameClaim claim;
  if (described.size() > 1 && IsDevice(described[1])) claim.device = Printable(described[1]);
  if (!mapped.empty()) {
    // The whole of an admin's label, such as "rack 5 storage", is the name.
    const bool has_device = mapped.size() == 2 && IsDevice(mapped[1]);
    claim.host = Printable(has_device || mapped.size() == 1 ? mapped[0] : adapter.mapped_name);
    if (has_device) claim.device = Printable(mapped[1]);
    claim.source = NameSource::kNameMap;
  } else if (by_agent) {
    claim.host = adapter.reported.host->name;
    claim.source = NameSource::kAgent;
  } else if (StartsWithName(described)) {
    claim.host = described[0];
    claim.source = NameSource::kDescription;
  } else {
    claim.host = ToString(adapter.guid);
  }
  for (const Port& port : adapter.ports) {
    std::string device = ReportedDevice(adapter, port.guid);
    if (device.empty()) continue;
    claim.device = std::move(device);
    break;
  }
  return claim;
}

struct Adapter {
  const Node* node;
  NameClaim claim;
  std::vector<const EndPort*> ports;
};

// Adapters that are known to be in one host: all those that share a report, or a single adapter.
struct AdapterGroup {
  std::vector<Adapter> adapters;  // Sorted by GUID. Empty once moved into a Host.

  const NameClaim& claim() const {
    return std::ranges::min_element(adapters, {}, [](auto& a) { return a.claim.source; })->claim;
  }
  bool IsMapped() const { return claim().source == NameSource::kNameMap; }
  bool HasAgent() const { return adapters[0].node->reported.host != nullptr; }
  bool IsAbsent() const {
    return std::ranges::all_of(adapters, [](auto& a) { return a.node->absent_since.has_value(); });
  }
};

std::vector<AdapterGroup> GroupAdapters(const Fabric& fabric) {
  std::vector<std::vector<const EndPort*>> ports(fabric.nodes().size());
  for (const EndPort& end : fabric.end_ports()) {
    if (end.role != EndPort::Role::kHost) continue;
    ports[fabric.Find(end.id.node) - fabric.nodes().data()].push_back(&end);
  }
  std::vector<AdapterGroup> groups;
  absl::flat_hash_map<AgentReport, std::size_t> by_report;
  for (std::size_t index = 0; index < ports.size(); ++index) {
    if (ports[index].empty()) continue;
    const Node& node = fabric.nodes()[index];
    std::size_t group = groups.size();
    if (node.reported.host) group = by_report.try_emplace(node.reported, group).first->second;
    if (group == groups.size()) groups.emplace_back();
    groups[group].adapters.push_back({&node, ClaimOf(node), std::move(ports[index])});
  }
  return groups;
}

absl::flat_hash_map<std::string, std::vector<AdapterGroup*>> ByName(
    std::vector<AdapterGroup>& groups) {
  absl::flat_hash_map<std::string, std::vector<AdapterGroup*>> by_name;
  for (AdapterGroup& group : groups)
    by_name[absl::AsciiStrToLower(group.claim().host)].push_back(&group);
  return by_name;
}

// If several agents report one name, as clones of an image do, their adapters fall back on their
// descriptions. Returns whether that happened.
bool IgnoreConflictingAgents(std::vector<AdapterGroup*> claimants) {
  std::erase_if(claimants, [](const AdapterGroup* group) {
    return group->claim().source != NameSource::kAgent;
  });
  if (claimants.size() < 2) return false;
  if (std::ranges::count(claimants, false, &AdapterGroup::IsAbsent) == 1) {
    claimants.erase(std::ranges::find(claimants, false, &AdapterGroup::IsAbsent));
  }
  for (AdapterGroup* group : claimants) {
    for (Adapter& adapter : group->adapters) adapter.claim = Claim(*adapter.node, false);
  }
  return true;
}

bool CanBeOneHost(const std::vector<AdapterGroup*>& groups) {
  if (groups.size() == 1) return true;
  if (std::ranges::count_if(groups, &AdapterGroup::HasAgent) > 1) return false;
  absl::flat_hash_set<std::string> devices;
  return std::ranges::all_of(groups, [&](const AdapterGroup* group) {
    return std::ranges::all_of(group->adapters, [&](const Adapter& adapter) {
      const std::string& device = adapter.claim.device;
      const bool distinct = devices.insert(device).second;
      return group->IsMapped() ? distinct || device.empty() : distinct && IsDevice(device);
    });
  });
}

// Of the groups that contest one name, returns those that are taken to belong to that host.
std::vector<AdapterGroup*> ResolveContest(std::vector<AdapterGroup*> groups) {
  // A remembered adapter gives way to the one that has replaced it.
  std::erase_if(groups,
                [](const AdapterGroup* group) { return group->IsAbsent() && !group->IsMapped(); });
  if (CanBeOneHost(groups)) return groups;
  const NameSource trusted = std::ranges::any_of(groups, &AdapterGroup::IsMapped)
                                 ? NameSource::kNameMap
                                 : NameSource::kAgent;
  std::erase_if(groups,
                [&](const AdapterGroup* group) { return group->claim().source != trusted; });
  return groups;
}

Host MakeHost(const std::vector<AdapterGroup*>& groups) {
  const NameClaim& best = std::ranges::min(groups, {}, [](const AdapterGroup* group) {
                            return group->claim().source;
                          })->claim();
  Host host{.name = best.host, .source = best.source};
  std::vector<Adapter> adapters;
  for (AdapterGroup* group : groups) {
    std::ranges::move(std::exchange(group->adapters, {}), std::back_inserter(adapters));
  }
  std::ranges::sort(adapters, [](const Adapter& a, const Adapter& b) {
    return a.claim.device == b.claim.device ? a.node->guid < b.node->guid
                                            : NaturalLess(a.claim.device, b.claim.device);
  });
  for (Adapter& adapter : adapters) {
    std::ranges::sort(adapter.ports, {}, &EndPort::id);
    for (const EndPort* end : adapter.ports) {
      const std::string device = ReportedDevice(*adapter.node, end->guid);
      host.ports.push_back(end);
      host.devices.push_back(device.empty() ? adapter.claim.device : device);
    }
  }
  return host;
}

// Takes the digits at the front of `text`, and returns them without leading zeros.
std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, absl::ascii_isdigit));
  text.remove_prefix(digits.size());
  return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
}

}  // namespace

std::string_view ToString(NameSource source) {
  constexpr std::array kNames = {"name-map", "agent", "description", "guid"};
  return kNames[Raw(source)];
}

bool NamesAHost(std::string_view description) { return StartsWithName(Words(description)); }

NameClaim ClaimOf(const Node& adapter) {
  return Claim(adapter, adapter.reported.host && StartsWithName({adapter.reported.host->name}));
}

std::string DeviceOf(const Node& adapter, Guid port) {
  std::string device = ReportedDevice(adapter, port);
  return device.empty() ? ClaimOf(adapter).device : device;
}

std::vector<Host> HostsOf(const Fabric& fabric) {
  bool contested = false;
  return HostsOf(fabric, contested);
}

std::vector<Host> HostsOf(const Fabric& fabric, bool& contested) {
  std::vector<AdapterGroup> groups = GroupAdapters(fabric);
  auto by_name = ByName(groups);
  contested = false;
  for (const auto& [name, claimants] : by_name) contested |= IgnoreConflictingAgents(claimants);
  if (contested) by_name = ByName(groups);
  std::vector<Host> hosts;
  for (auto& [name, claimants] : by_name) {
    if (!CanBeOneHost(claimants)) {
      contested = true;
      claimants = ResolveContest(std::move(claimants));
    }
    if (!claimants.empty()) hosts.push_back(MakeHost(claimants));
  }
  for (AdapterGroup& group : groups) {
    if (group.adapters.empty()) continue;
    const Guid first = group.adapters[0].node->guid;
    Host& host = hosts.emplace_back(MakeHost({&group}));
    host.name = ToString(first);
    host.source = NameSource::kGuid;
  }
  std::ranges::sort(hosts, NaturalLess, &Host::name);
  return hosts;
}

bool NaturalLess(std::string_view a, std::string_view b) {
  std::string_view left = a;
  std::string_view right = b;
  while (!left.empty() && !right.empty()) {
    if (absl::ascii_isdigit(left[0]) && absl::ascii_isdigit(right[0])) {
      const std::string_view x = TakeDigits(left);
      const std::string_view y = TakeDigits(right);
      if (x != y) return std::pair(x.size(), x) < std::pair(y.size(), y);
    } else if (left[0] != right[0]) {
      return left < right;
    } else {
      left.remove_prefix(1);
      right.remove_prefix(1);
    }
  }
  return left.empty() && right.empty() ? a < b : left.empty();
}

}  // namespace mapperd
