#include "core/fabric/hosts.h"

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/fabric/host_report.h"
#include "core/util/printable.h"

namespace mapperd {
namespace {

// What an installer or an initial RAM disk calls a host until it has a name.
constexpr std::array<std::string_view, 10> kDefaultNames = {
    "localhost", "ubuntu", "ubuntu-server", "debian", "fedora",
    "archlinux", "linux",  "install",       "none",   "unknown"};
// The first words of factory strings, in the makers' own letter case.
constexpr std::array<std::string_view, 9> kMakers = {"Mellanox", "NVIDIA",      "QLogic",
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
  // A host with an empty name leaves its device's name as the only word.
  const bool device_alone = words.size() == 1 && IsDevice(word) &&
                            (word.starts_with("HCA-") || absl::StrContains(word, '_'));
  return absl::ascii_isalnum(word[0]) && std::ranges::all_of(word, allowed) && !device_alone &&
         !lower.starts_with("0x") && std::ranges::count(kMakers, word) == 0 &&
         std::ranges::count(kDefaultNames, lower.substr(0, lower.find('.'))) == 0;
}

std::string ReportedDevice(const Node& adapter, Guid port) {
  if (!adapter.reported.host || port == Guid{}) return "";
  const auto& ports = adapter.reported.host->ports;
  const auto found = std::ranges::find(ports, port, &HostReport::Port::guid);
  return found == ports.end() ? "" : Printable(found->device);
}

bool AgentNamesIt(const Node& adapter) {
  return adapter.reported.host && StartsWithName({adapter.reported.host->name});
}

NameClaim Claim(const Node& adapter, bool by_agent) {
  const std::vector<std::string> described = Words(adapter.description);
  const std::vector<std::string> mapped = Words(adapter.mapped_name);
  NameClaim claim;
  if (described.size() > 1 && IsDevice(described[1])) claim.device = Printable(described[1]);
  if (!mapped.empty()) {
    // An admin's label, such as "rack 5 storage", is a name as a whole.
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

// Adapters that are known to be in one host: those that share a report, or else one alone.
struct Box {
  std::vector<Adapter> adapters;  // By GUID. Empty once a host has taken them.

  const NameClaim& claim() const {
    return std::ranges::min_element(adapters, {}, [](auto& a) { return a.claim.source; })->claim;
  }
  bool IsMapped() const { return claim().source == NameSource::kNameMap; }
  bool HasAgent() const { return adapters[0].node->reported.host != nullptr; }
  bool IsAbsent() const {
    return std::ranges::all_of(adapters, [](auto& a) { return a.node->absent_since.has_value(); });
  }
};

std::vector<Box> BoxesOf(const Fabric& fabric) {
  std::vector<std::vector<const EndPort*>> ports(fabric.nodes().size());
  for (const EndPort& end : fabric.end_ports()) {
    if (end.role != EndPort::Role::kHost) continue;
    ports[fabric.Find(end.id.node) - fabric.nodes().data()].push_back(&end);
  }
  std::vector<Box> boxes;
  absl::flat_hash_map<Reported, std::size_t> by_report;
  for (std::size_t index = 0; index < ports.size(); ++index) {
    if (ports[index].empty()) continue;
    const Node& node = fabric.nodes()[index];
    std::size_t box = boxes.size();
    if (node.reported.host) box = by_report.try_emplace(node.reported, box).first->second;
    if (box == boxes.size()) boxes.emplace_back();
    boxes[box].adapters.push_back({&node, ClaimOf(node), std::move(ports[index])});
  }
  return boxes;
}

absl::flat_hash_map<std::string, std::vector<Box*>> ByName(std::vector<Box>& boxes) {
  absl::flat_hash_map<std::string, std::vector<Box*>> by_name;
  for (Box& box : boxes) by_name[absl::AsciiStrToLower(box.claim().host)].push_back(&box);
  return by_name;
}

// Agents that give one name, as clones of an image do, fall back on their adapters' descriptions.
// Returns whether any did.
bool DoubtRivalAgents(std::vector<Box*> rivals) {
  std::erase_if(rivals, [](const Box* box) { return box->claim().source != NameSource::kAgent; });
  if (rivals.size() < 2) return false;
  if (std::ranges::count(rivals, false, &Box::IsAbsent) == 1) {
    rivals.erase(std::ranges::find(rivals, false, &Box::IsAbsent));
  }
  for (Box* box : rivals) {
    for (Adapter& adapter : box->adapters) adapter.claim = Claim(*adapter.node, false);
  }
  return true;
}

bool CanBeOneHost(const std::vector<Box*>& boxes) {
  if (boxes.size() == 1) return true;
  if (std::ranges::count_if(boxes, &Box::HasAgent) > 1) return false;
  absl::flat_hash_set<std::string> devices;
  return std::ranges::all_of(boxes, [&](const Box* box) {
    return std::ranges::all_of(box->adapters, [&](const Adapter& adapter) {
      const std::string& device = adapter.claim.device;
      const bool distinct = devices.insert(device).second;
      return box->IsMapped() ? distinct || device.empty() : distinct && IsDevice(device);
    });
  });
}

// Of the boxes that contest one name, those that are believed to be that host's.
std::vector<Box*> Believed(std::vector<Box*> boxes) {
  // A remembered adapter gives way to the one that has replaced it.
  std::erase_if(boxes, [](const Box* box) { return box->IsAbsent() && !box->IsMapped(); });
  if (CanBeOneHost(boxes)) return boxes;
  const NameSource sure =
      std::ranges::any_of(boxes, &Box::IsMapped) ? NameSource::kNameMap : NameSource::kAgent;
  std::erase_if(boxes, [&](const Box* box) { return box->claim().source != sure; });
  return boxes;
}

Host MakeHost(const std::vector<Box*>& boxes) {
  const NameClaim& best =
      std::ranges::min(boxes, {}, [](const Box* box) { return box->claim().source; })->claim();
  Host host{.name = best.host, .source = best.source};
  std::vector<Adapter> adapters;
  for (Box* box : boxes) {
    std::ranges::move(std::exchange(box->adapters, {}), std::back_inserter(adapters));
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

NameClaim ClaimOf(const Node& adapter) { return Claim(adapter, AgentNamesIt(adapter)); }

std::string DeviceOf(const Node& adapter, Guid port) {
  std::string device = ReportedDevice(adapter, port);
  return device.empty() ? ClaimOf(adapter).device : device;
}

std::vector<Host> HostsOf(const Fabric& fabric) {
  bool contested = false;
  return HostsOf(fabric, contested);
}

std::vector<Host> HostsOf(const Fabric& fabric, bool& contested) {
  std::vector<Box> boxes = BoxesOf(fabric);
  auto by_name = ByName(boxes);
  contested = false;
  for (const auto& [name, claimants] : by_name) contested |= DoubtRivalAgents(claimants);
  if (contested) by_name = ByName(boxes);
  std::vector<Host> hosts;
  for (auto& [name, claimants] : by_name) {
    if (!CanBeOneHost(claimants)) {
      contested = true;
      claimants = Believed(std::move(claimants));
    }
    if (!claimants.empty()) hosts.push_back(MakeHost(claimants));
  }
  for (Box& box : boxes) {
    if (box.adapters.empty()) continue;
    const Guid first = box.adapters[0].node->guid;
    Host& host = hosts.emplace_back(MakeHost({&box}));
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
