// mapctl hosts and links.
#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "core/fabric/find.h"
#include "core/fabric/labels.h"
#include "fmt/format.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

Styled Shown(PortState state) {
  const Style style = state == PortState::kActive ? Style::kGood
                      : state == PortState::kDown ? Style::kBad
                                                  : Style::kWarning;
  return {style, ToString(state)};
}

absl::StatusOr<std::vector<Host>> ChosenHosts(const Map& map, const Options& options) {
  std::vector<Host> hosts = HostsOf(map.fabric);
  if (options.words.empty()) return hosts;
  // FindEndPorts scans every name. That is too slow for a job's whole host list, so try exact names
  // first.
  absl::flat_hash_map<std::string, const EndPort*> by_name;
  for (const Host& host : hosts) by_name[host.name] = host.ports.front();
  absl::flat_hash_set<const EndPort*> chosen;
  for (const std::string& word : options.words) {
    const auto exact = by_name.find(word);
    ASSIGN_OR_RETURN(const auto ports,
                     exact != by_name.end()
                         ? std::vector{exact->second}
                         : FindEndPorts(map.fabric, PreferredKind::kHost, word, map.cluster));
    if (ports.front()->role != EndPort::Role::kHost) {
      return absl::NotFoundError(
          fmt::format("{0} is not a host; `mapctl links {0}` lists its cables", word));
    }
    chosen.insert(ports.begin(), ports.end());
  }
  std::erase_if(hosts, [&](const Host& host) {
    return std::ranges::none_of(host.ports, [&](const auto* end) { return chosen.contains(end); });
  });
  return hosts;
}

Json HostJson(const Fabric& fabric, const Host& host) {
  std::vector<Json> ports;
  for (std::size_t i = 0; i < host.ports.size(); ++i) {
    const EndPort& end = *host.ports[i];
    const Port& port = *fabric.Find(end.id);
    Json json = {{"device", host.devices[i]},
                 {"port", end.id.port},
                 {"state", port.state},
                 {"peer", ToJson(fabric, *port.peer)}};
    json.update(JSON_OF(end, guid, lid, lmc));
    ports.push_back(With(std::move(json), RateJson(port)));
  }
  return {{"name", host.name},
          {"name_source", host.source},
          {"present", std::ranges::any_of(host.ports, &EndPort::present)},
          {"ports", std::move(ports)}};
}

struct Link {
  PortId a;  // The end that the user named. Otherwise a switch's port, if either end is one.
  PortId b;
  PortState state{};  // That of the end that is further from Active.
  Port slower;
};

// Each cable once, in the natural order of the first ends' names.
std::vector<Link> LinksOf(const Map& map) {
  std::vector<std::pair<std::string, const Node*>> nodes;
  for (const Node& node : map.fabric.nodes()) nodes.emplace_back(DisplayName(node), &node);
  std::ranges::sort(nodes, [](const auto& a, const auto& b) {
    if (a.second->IsSwitch() != b.second->IsSwitch()) return a.second->IsSwitch();
    if (NaturalLess(a.first, b.first)) return true;
    return !NaturalLess(b.first, a.first) && a.second->guid < b.second->guid;
  });
  std::vector<Link> links;
  absl::flat_hash_set<PortId> listed;
  for (const auto& [name, node] : nodes) {
    for (std::size_t number = 1; number < node->ports.size(); ++number) {
      const Port& near = node->ports[number];
      const PortId id{node->guid, static_cast<PortNum>(number)};
      if (!near.peer || !listed.insert(std::min(id, *near.peer)).second) continue;
      links.push_back({id, *near.peer, LinkStateAt(map.fabric, near), SlowerEnd(map.fabric, id)});
    }
  }
  return links;
}

// Whether `word` has the form NODE:PORT or "NODE port PORT". It may still be a LID, or a node's
// name.
bool LooksLikePort(const std::string& word) {
  const std::string stem =
      absl::AsciiStrToLower(word.substr(0, word.find_last_not_of("0123456789 ") + 1));
  return stem.ends_with(':') || stem.ends_with(" port");
}

// Adds the ports that `word` names. Each search scans every name, so the form of `word` decides
// which search comes first.
absl::Status ChoosePorts(const Map& map, const std::string& word,
                         absl::flat_hash_set<PortId>& chosen) {
  absl::Status not_a_port;
  if (LooksLikePort(word)) {
    const absl::StatusOr<PortId> port = FindPort(map.fabric, word, map.cluster);
    if (port.ok()) {
      if (!map.fabric.Find(*port)->peer) Remark(DisplayName(map.fabric, *port) + " has no cable");
      chosen.insert(*port);
      return absl::OkStatus();
    }
    not_a_port = port.status();
  }
  const auto ends = FindEndPorts(map.fabric, word, map.cluster);
  if (!ends.ok()) return not_a_port.ok() ? ends.status() : not_a_port;
  for (const EndPort* end : *ends) chosen.insert(end->id);
  return absl::OkStatus();
}

// The cables of the named nodes and ports, or all cables. The named end is each cable's `a`.
absl::StatusOr<std::vector<Link>> ChosenLinks(const Map& map, const Options& options) {
  std::vector<Link> links = LinksOf(map);
  if (options.words.empty()) return links;
  absl::flat_hash_set<PortId> chosen;  // A switch's port 0 stands for all its ports.
  for (const std::string& word : options.words) RETURN_IF_ERROR(ChoosePorts(map, word, chosen));
  const auto is_chosen = [&](PortId end) {
    return chosen.contains(end) || chosen.contains({end.node, PortNum{0}});
  };
  for (Link& link : links) {
    if (!is_chosen(link.a)) std::swap(link.a, link.b);
  }
  std::erase_if(links, [&](const Link& link) { return !is_chosen(link.a); });
  std::ranges::sort(links, {}, &Link::a);
  return links;
}

std::string NotesOf(const Map& map, const Link& link) {
  std::vector<std::string> notes;
  if (link.slower.down_since) notes.push_back("since " + LocalTime(*link.slower.down_since));
  if (IsDrained(map, link.a)) notes.emplace_back("drained");
  if (IsHeld(map, link.a)) notes.emplace_back("held down");
  return fmt::format("{}", fmt::join(notes, ", "));
}

}  // namespace

Result RunHosts(const Options& options) {
  ASSIGN_OR_RETURN(const Map map, LoadMap(options));
  ASSIGN_OR_RETURN(const auto hosts, ChosenHosts(map, options));
  if (options.json) {
    PrintJson({{"epoch", map.epoch}, {"hosts", ArrayOf(hosts, HostJson, map.fabric)}});
    return ExitCode::kOk;
  }
  const auto labels = LabelsOf(map.fabric);
  TextTable table(
      {"HOST", "DEVICE", "PORT", "GUID", "LID", "STATE", "RATE", "NAMED BY", "CABLED TO"});
  for (const Host& host : hosts) {
    for (std::size_t i = 0; i < host.ports.size(); ++i) {
      const EndPort& end = *host.ports[i];
      const Port& port = *map.fabric.Find(end.id);
      table.Add(host.name, host.devices[i].empty() ? "-" : host.devices[i], Raw(end.id.port),
                ToString(end.guid), TextTable::Figure{Text(end.lid)}, Shown(port.state),
                RateOf(port), ToString(host.source),
                fmt::format("{} port {}", labels.at(port.peer->node), Raw(port.peer->port)));
    }
  }
  table.Print();
  return ExitCode::kOk;
}

Result RunLinks(const Options& options) {
  ASSIGN_OR_RETURN(const Map map, LoadMap(options));
  const Fabric& fabric = map.fabric;
  ASSIGN_OR_RETURN(const auto links, ChosenLinks(map, options));
  if (options.json) {
    const auto describe = [&](const Link& link) {
      Json json = {{"a", ToJson(fabric, link.a)},
                   {"b", ToJson(fabric, link.b)},
                   {"state", link.state},
                   {"down_since", link.slower.down_since},
                   {"drained", IsDrained(map, link.a)},
                   {"held", IsHeld(map, link.a)}};
      return With(std::move(json), RateJson(link.slower));
    };
    PrintJson({{"epoch", map.epoch}, {"links", ArrayOf(links, describe)}});
    return ExitCode::kOk;
  }
  const auto labels = LabelsOf(fabric);
  TextTable table({"NODE", "PORT", "PEER", "PORT", "STATE", "RATE", "NOTES"});
  for (const Link& link : links) {
    table.Add(labels.at(link.a.node), Raw(link.a.port), labels.at(link.b.node), Raw(link.b.port),
              Shown(link.state), RateOf(link.slower), Styled(Style::kWarning, NotesOf(map, link)));
  }
  table.Print();
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
