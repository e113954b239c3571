#include "core/fabric/find.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/fabric/labels.h"
#include "core/util/spelling.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr std::size_t kMaxTextBytes = 512;
constexpr std::size_t kMaxListed = 10;

// The end ports of one host, adapter or switch.
using Ports = std::vector<const EndPort*>;

std::optional<std::uint64_t> ParseNumber(std::string_view text, int base = 10) {
  if (text.starts_with("0x")) {
    text.remove_prefix(2);
    base = 16;
  }
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// Parses a GUID as ibstat, ibnetdiscover or sysfs ("0002:c903:0008:0e85") writes it.
std::optional<Guid> ParseGuid(std::string text) {
  if (text.starts_with("h-") || text.starts_with("s-") || text.starts_with("r-")) text.erase(0, 2);
  if (text.size() == 19 && text[4] == ':') std::erase(text, ':');
  if (!text.starts_with("0x") && (text.size() < 13 || text.size() > 16)) return std::nullopt;
  const auto value = ParseNumber(text, 16);
  return value ? std::optional(Guid{*value}) : std::nullopt;
}

// Normalizes a name for comparison. A name may be typed raw, or with the escapes that it is shown
// with.
std::string Normalized(std::string_view text) {
  return absl::AsciiStrToLower(
      Printable(std::string(absl::StripAsciiWhitespace(std::string(text)))));
}

std::string Normalized(std::string_view text, std::string_view cluster) {
  const std::string normalized = Normalized(text);
  const bool full = !cluster.empty() && normalized.starts_with(Normalized(cluster) + '/');
  return full ? normalized.substr(cluster.size() + 1) : normalized;
}

bool DifferByDomain(std::string_view a, std::string_view b) {
  return a.substr(0, a.find('.')) == b || b.substr(0, b.find('.')) == a;
}

class NameIndex {
 public:
  explicit NameIndex(const Fabric& fabric, PreferredKind preferred = PreferredKind::kAny)
      : fabric_(fabric) {
    if (preferred != PreferredKind::kSwitch) {
      for (const Host& host : HostsOf(fabric)) Add(kOwn, host.name, host.ports);
    }
    absl::flat_hash_map<Guid, Ports> nodes;
    for (const EndPort& end : fabric.end_ports()) nodes[end.id.node].push_back(&end);
    for (const Node& node : fabric.nodes()) {
      if (preferred == (node.IsSwitch() ? PreferredKind::kHost : PreferredKind::kSwitch)) continue;
      const Ports& ports = nodes[node.guid];
      const Rank rank = node.IsSwitch() ? kOwn : kClaimed;
      Add(rank, node.mapped_name, ports);
      Add(rank, node.description, ports);
      Add(rank, node.IsSwitch() ? ManagedName(node.description) : ClaimOf(node).host, ports);
    }
  }

  // `text` must be normalized. `typed` is what an error quotes.
  absl::StatusOr<Ports> Find(const std::string& text, std::string_view typed) const {
    if (text.size() > kMaxTextBytes) {
      return absl::InvalidArgumentError(fmt::format("a name has at most {} bytes", kMaxTextBytes));
    }
    const std::vector<Ports> found = Match(text);
    if (found.size() == 1) return found[0];
    if (!found.empty()) {
      Ports all;
      for (const Ports& ports : found) all.push_back(ports[0]);
      return Ambiguous(typed, all);
    }
    const std::size_t colon = text.rfind(':');
    if (colon == std::string::npos || text.starts_with("lid:")) return NotFound(text, typed);
    const std::string owner = text.substr(0, colon);
    ASSIGN_OR_RETURN(const Ports ports, Find(owner, owner));
    return Narrow(ports, text.substr(colon + 1), typed);
  }

  bool Knows(const std::string& text) const { return !Match(text).empty(); }

  absl::Status Ambiguous(std::string_view typed, const Ports& ports) const {
    return absl::InvalidArgumentError(
        fmt::format("\"{}\" is ambiguous: it could be {}", Printable(typed), List(ports)));
  }

 private:
  // A name that an adapter only claims counts if no host or switch has that name.
  enum Rank { kOwn, kClaimed };
  struct Name {
    Rank rank;
    std::string text;
    std::string normalized;
    Ports ports;
  };

  void Add(Rank rank, const std::string& name, const Ports& ports) {
    if (!name.empty() && !ports.empty()) names_.push_back({rank, name, Normalized(name), ports});
  }

  Ports WithGuid(Guid guid) const {
    if (const EndPort* end = fabric_.FindEndPort(guid)) return {end};
    Ports ports;
    for (const EndPort& end : fabric_.end_ports()) {
      if (end.id.node == guid) ports.push_back(&end);
    }
    return ports;
  }

  std::vector<Ports> WithLid(std::string_view text) const {
    if (text.starts_with("lid:") || text.starts_with("lid ")) text.remove_prefix(4);
    std::vector<Ports> found;
    const auto lid = ParseNumber(text);
    if (!lid) return found;
    for (const EndPort& end : fabric_.end_ports()) {
      if (IsUnicast(end.lid) && *lid >= Raw(end.lid) && *lid < Raw(end.lid) + (1U << end.lmc)) {
        found.push_back({&end});
      }
    }
    return found;
  }

  std::vector<Ports> Match(const std::string& text) const {
    if (const auto guid = ParseGuid(text)) {
      if (Ports ports = WithGuid(*guid); !ports.empty()) return {std::move(ports)};
    }
    std::vector<Ports> found = WithLid(text);
    for (const bool exact : {true, false}) {
      for (const Rank rank : {kOwn, kClaimed}) {
        for (const Name& name : names_) {
          if (name.rank != rank || (!found.empty() && found.back() == name.ports)) continue;
          if (exact ? name.normalized == text : DifferByDomain(name.normalized, text)) {
            found.push_back(name.ports);
          }
        }
        if (!found.empty()) return found;
      }
    }
    return found;
  }

  // Those of `ports` that have the device name or the port number `part`.
  absl::StatusOr<Ports> Narrow(const Ports& ports, const std::string& part,
                               std::string_view typed) const {
    Ports kept;
    for (const EndPort* end : ports) {
      const Node& node = *fabric_.Find(end->id.node);
      if (ParseNumber(part) == Raw(end->id.port) ||
          (!part.empty() && Normalized(DeviceOf(node, end->guid)) == part)) {
        kept.push_back(end);
      }
    }
    if (!kept.empty()) return kept;
    return absl::NotFoundError(
        fmt::format("\"{}\" is no end port: there is only {}", Printable(typed), List(ports)));
  }

  absl::Status NotFound(const std::string& text, std::string_view typed) const {
    std::vector<std::string_view> own;
    for (const Name& name : names_) {
      if (name.rank == kOwn && !ParseGuid(name.normalized)) own.push_back(name.text);
    }
    const std::optional<std::string_view> nearest = Nearest(text, own);
    std::string hint = nearest ? fmt::format("; did you mean \"{}\"?", Printable(*nearest)) : "";
    if (const std::size_t slash = text.find('/');
        slash != std::string::npos && ParseNumber(text.substr(slash + 1))) {
      hint = "; write a port as NODE:PORT";
    } else if (slash != std::string::npos && Knows(text.substr(slash + 1))) {
      hint = "; that is another cluster's host, and `mapctl reach` says how to get there";
    }
    return absl::NotFoundError(fmt::format("no host or switch has the name, GUID or LID \"{}\"{}",
                                           Printable(typed), hint));
  }

  // Lists the ports, each with its GUID, which can be typed if nothing else tells them apart.
  std::string List(const Ports& ports) const {
    std::vector<std::string> labels;
    for (const EndPort* end : std::span(ports).first(std::min(ports.size(), kMaxListed))) {
      const Node& node = *fabric_.Find(end->id.node);
      const NameClaim claim = ClaimOf(node);
      std::string label = claim.source == NameSource::kGuid || claim.device.empty()
                              ? DisplayName(node)
                              : fmt::format("{}:{}", claim.host, claim.device);
      if (!node.IsSwitch() && node.ports.size() > 2) label += fmt::format(":{}", Raw(end->id.port));
      labels.push_back(fmt::format("{} ({})", label, ToString(end->guid)));
    }
    if (ports.size() > kMaxListed) {
      labels.push_back(fmt::format("or {} more", ports.size() - kMaxListed));
    }
    return absl::StrJoin(labels, ", ");
  }

  const Fabric& fabric_;
  std::vector<Name> names_;
};

absl::StatusOr<const EndPort*> OnePort(const NameIndex& index, const std::string& text,
                                       std::string_view typed) {
  ASSIGN_OR_RETURN(const Ports ports, index.Find(text, typed));
  if (ports.size() > 1) return index.Ambiguous(typed, ports);
  return ports.front();
}

// For a name that both a host and a switch have: the switch, if the host has no port `number`.
const Node* SwitchWithPort(const Fabric& fabric, const std::string& name, std::uint64_t number) {
  const auto of_switch = NameIndex(fabric, PreferredKind::kSwitch).Find(name, name);
  const auto of_host = NameIndex(fabric, PreferredKind::kHost).Find(name, name);
  if (!of_switch.ok() || !of_host.ok()) return nullptr;
  const auto has_it = [&](const EndPort* end) { return Raw(end->id.port) == number; };
  return std::ranges::any_of(*of_host, has_it) ? nullptr : fabric.Find(of_switch->front()->id.node);
}

}  // namespace

absl::StatusOr<Ports> FindEndPorts(const Fabric& fabric, std::string_view text,
                                   std::string_view cluster) {
  return NameIndex(fabric).Find(Normalized(text, cluster), text);
}

absl::StatusOr<Ports> FindEndPorts(const Fabric& fabric, PreferredKind preferred,
                                   std::string_view text, std::string_view cluster) {
  absl::StatusOr<Ports> ports = NameIndex(fabric, preferred).Find(Normalized(text, cluster), text);
  if (!absl::IsNotFound(ports.status())) return ports;
  absl::StatusOr<Ports> others = FindEndPorts(fabric, text, cluster);
  return others.ok() ? std::move(others) : std::move(ports);
}

std::vector<std::string> SwitchNames(const Fabric& fabric) {
  std::vector<std::string> names;
  absl::flat_hash_map<std::string, int> uses;
  for (Row row = 0; row < fabric.switches().size(); ++row) {
    const Node& node = fabric.SwitchAt(row);
    const std::string managed = node.mapped_name.empty() ? ManagedName(node.description) : "";
    names.push_back(managed.empty() ? DisplayName(node) : Printable(managed));
    ++uses[Normalized(names.back())];
  }
  for (Row row = 0; row < names.size(); ++row) {
    if (uses[Normalized(names[row])] > 1) names[row] = ToString(fabric.switches()[row]);
  }
  return names;
}

absl::StatusOr<const EndPort*> FindEndPort(const Fabric& fabric, std::string_view text,
                                           std::string_view cluster) {
  return OnePort(NameIndex(fabric), Normalized(text, cluster), text);
}

absl::StatusOr<const Node*> FindNode(const Fabric& fabric, std::string_view text,
                                     std::string_view cluster) {
  const std::string normalized = Normalized(text, cluster);
  if (const auto guid = ParseGuid(normalized); guid && fabric.Find(*guid))
    return fabric.Find(*guid);
  const NameIndex index(fabric);
  ASSIGN_OR_RETURN(const Ports ports, index.Find(normalized, text));
  const Guid node = ports.front()->id.node;
  if (ports.back()->id.node != node) return index.Ambiguous(text, ports);
  return fabric.Find(node);
}

absl::StatusOr<PortId> FindPort(const Fabric& fabric, std::string_view text,
                                std::string_view cluster) {
  const NameIndex index(fabric);
  if (text.ends_with(':') && !index.Knows(Normalized(text, cluster))) text.remove_suffix(1);
  std::string normalized = Normalized(text, cluster);
  constexpr std::string_view kSpelledOut = " port ";
  if (const std::size_t at = normalized.rfind(kSpelledOut);
      at != std::string::npos && ParseNumber(normalized.substr(at + kSpelledOut.size()))) {
    normalized.replace(at, kSpelledOut.size(), ":");
  }
  const std::size_t colon = normalized.rfind(':');
  const auto number =
      colon == std::string::npos ? std::nullopt : ParseNumber(normalized.substr(colon + 1));
  if (number && !index.Knows(normalized)) {
    const std::string owner = normalized.substr(0, colon);
    absl::StatusOr<const Node*> node = FindNode(fabric, owner);
    if (absl::IsInvalidArgument(node.status())) {
      if (const Node* only = SwitchWithPort(fabric, owner, *number)) node = only;
    }
    if (node.ok() && *number >= 1 && *number < (*node)->ports.size()) {
      return PortId{(*node)->guid, static_cast<PortNum>(*number)};
    }
    if (node.ok()) {
      return absl::NotFoundError(fmt::format("{} has no port {} (it has {})", DisplayName(**node),
                                             *number, (*node)->ports.size() - 1));
    }
  }
  ASSIGN_OR_RETURN(const EndPort* end, OnePort(index, normalized, text));
  if (end->role != EndPort::Role::kSwitch) return end->id;
  return absl::InvalidArgumentError(
      fmt::format("\"{0}\" is a switch: name one of its ports, as in {0}:1", Printable(text)));
}

}  // namespace mapperd
