#include "mapperd/fabric/hosts.h"

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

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
  if (words.empty() || std::ranges::count(words, "Technologies") > 0) return false;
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

struct Adapter {
  const Node* node;
  NameClaim claim;
  std::vector<const EndPort*> ports;
};

bool HaveDistinctDevices(const std::vector<Adapter*>& adapters) {
  absl::flat_hash_set<std::string> devices;
  return std::ranges::all_of(adapters, [&](const Adapter* adapter) {
    const bool distinct = devices.insert(adapter->claim.device).second;
    return adapter->claim.source == NameSource::kNameMap
               ? distinct || adapter->claim.device.empty()
               : distinct && IsDevice(adapter->claim.device);
  });
}

// Of the adapters that claim one name, those that are believed to be that host's.
std::vector<Adapter*> Believed(std::vector<Adapter*> adapters) {
  const auto unmapped = [](const Adapter* a) { return a->claim.source != NameSource::kNameMap; };
  if (adapters.size() == 1 || HaveDistinctDevices(adapters)) return adapters;
  // A remembered adapter gives way to the one that has replaced it.
  std::erase_if(adapters, [&](const Adapter* a) { return a->node->absent_since && unmapped(a); });
  if (adapters.size() == 1 || HaveDistinctDevices(adapters)) return adapters;
  std::erase_if(adapters, unmapped);
  return adapters;
}

Host MakeHost(std::vector<Adapter*> adapters) {
  const NameClaim& best =
      std::ranges::min(adapters, {}, [](const Adapter* a) { return a->claim.source; })->claim;
  Host host{.name = best.host, .source = best.source};
  std::ranges::sort(adapters, [](const Adapter* a, const Adapter* b) {
    return a->claim.device == b->claim.device ? a->node->guid < b->node->guid
                                              : NaturalLess(a->claim.device, b->claim.device);
  });
  for (Adapter* adapter : adapters) {
    std::ranges::sort(adapter->ports, {}, &EndPort::id);
    host.ports.insert(host.ports.end(), adapter->ports.begin(), adapter->ports.end());
    host.devices.resize(host.ports.size(), adapter->claim.device);
    adapter->ports.clear();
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
  constexpr std::array kNames = {"name-map", "description", "guid"};
  return kNames[Raw(source)];
}

bool NamesAHost(std::string_view description) { return StartsWithName(Words(description)); }

NameClaim ClaimOf(const Node& adapter) {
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
  } else if (StartsWithName(described)) {
    claim.host = described[0];
    claim.source = NameSource::kDescription;
  } else {
    claim.host = ToString(adapter.guid);
  }
  return claim;
}

std::vector<Host> HostsOf(const Fabric& fabric) {
  std::vector<Adapter> adapters;
  absl::flat_hash_map<Guid, std::size_t> index;
  for (const EndPort& end : fabric.end_ports()) {
    if (end.role != EndPort::Role::kHost) continue;
    const auto [at, added] = index.emplace(end.id.node, adapters.size());
    const Node* node = fabric.Find(end.id.node);
    if (added) adapters.push_back({node, ClaimOf(*node)});
    adapters[at->second].ports.push_back(&end);
  }
  absl::flat_hash_map<std::string, std::vector<Adapter*>> by_name;
  for (Adapter& adapter : adapters) {
    by_name[absl::AsciiStrToLower(adapter.claim.host)].push_back(&adapter);
  }
  std::vector<Host> hosts;
  for (auto& [name, claimants] : by_name) {
    std::vector<Adapter*> believed = Believed(std::move(claimants));
    if (!believed.empty()) hosts.push_back(MakeHost(std::move(believed)));
  }
  for (Adapter& adapter : adapters) {
    if (adapter.ports.empty()) continue;  // A host has taken them.
    adapter.claim.host = ToString(adapter.node->guid);
    adapter.claim.source = NameSource::kGuid;
    hosts.push_back(MakeHost({&adapter}));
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
