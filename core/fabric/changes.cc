#include "core/fabric/changes.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "core/fabric/host_report.h"
#include "core/fabric/hosts.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

using Kind = FabricChange::Kind;

constexpr std::size_t kMaxClauses = 3;
const Port kNoPort;

// The words for each Kind. An empty noun stands for the kind of node: "switch" or "host".
struct Wording {
  std::string_view noun;
  std::string_view verb;
};
constexpr std::array<Wording, 16> kWordings = {{
    {"", "left"},
    {"", "arrived"},
    {"", "returned"},
    {"link", "down"},
    {"link", "moved"},
    {"link", "added"},
    {"link", "up"},
    {"link", "active"},
    {"rate", "changed"},
    {"LID", "changed"},
    {"", "renamed"},
    {"host", "rebooted"},
    {"host", "reported"},
    {"master", "changed"},
    {"", "forgotten"},
    {"link", "forgotten"},
}};
static_assert(kWordings.size() == Raw(Kind::kLinkForgotten) + 1);

const Port& PortAt(const Fabric& fabric, PortId id) {
  const Port* port = fabric.Find(id);
  return port ? *port : kNoPort;
}

Guid MasterOf(const Fabric& fabric) {
  const SubnetManager* master = fabric.FindMaster();
  return master ? master->port : Guid{};
}

class Comparison {
 public:
  Comparison(const Fabric& before, const Fabric& after) : before_(before), after_(after) {}

  std::vector<FabricChange> Run() && {
    for (const Node& node : after_.nodes()) {
      const Node* old = before_.Find(node.guid);
      if (!old || *old != node) CompareNodes(old, &node);
    }
    for (const Node& old : before_.nodes()) {
      if (!after_.Find(old.guid)) CompareNodes(&old, nullptr);
    }
    if (MasterOf(before_) != MasterOf(after_)) {
      const EndPort* master = after_.FindEndPort(MasterOf(after_));
      changes_.push_back({Kind::kMasterChanged, master ? master->id : PortId{}});
    }
    // Both ends of a cable may have reported it.
    std::ranges::sort(changes_);
    changes_.erase(std::ranges::unique(changes_).begin(), changes_.end());
    return std::move(changes_);
  }

 private:
  void CompareNodes(const Node* old, const Node* node) {
    const Guid guid = (node ? node : old)->guid;
    const bool was_present = old && !old->absent_since;
    const bool is_present = node && !node->absent_since;
    if (was_present && !is_present) changes_.push_back({Kind::kNodeLeft, {guid}});
    if (!was_present && is_present) {
      changes_.push_back({old ? Kind::kNodeReturned : Kind::kNodeArrived, {guid}});
    }
    if (!was_present && !node) changes_.push_back({Kind::kNodeForgotten, {guid}});
    if (old && node && DisplayName(*old) != DisplayName(*node)) {
      changes_.push_back({Kind::kRenamed, {guid}});
    }
    if (node) CompareReports(old ? old->reported : AgentReport{}, *node);
    const std::size_t ports = std::max(old ? old->ports.size() : 0, node ? node->ports.size() : 0);
    for (std::size_t number = 0; number < ports; ++number) {
      ComparePorts({guid, static_cast<PortNum>(number)});
    }
  }

  void CompareReports(const AgentReport& was, const Node& node) {
    const AgentReport& is = node.reported;
    if (!is.host || is == was || !listed_reports_.insert(is).second) return;
    // The host has returned, which is a change of its own, and its agent has not reported yet.
    if (was.host && was.host->incarnation != 0 && is.host->incarnation == 0) return;
    const bool rebooted = was.host && was.host->incarnation != is.host->incarnation;
    changes_.push_back({rebooted ? Kind::kHostRebooted : Kind::kHostReported, {node.guid}});
  }

  void ComparePorts(PortId id) {
    const Port& was = PortAt(before_, id);
    const Port& is = PortAt(after_, id);
    if (was.guid != Guid{} && was.guid == is.guid && (was.lid != is.lid || was.lmc != is.lmc)) {
      changes_.push_back({Kind::kLidChanged, id});
    }
    if (was.peer != is.peer) {
      if (was.peer)
        AddCable(was.LinkIsUp() ? Kind::kLinkDown : Kind::kLinkForgotten, id, *was.peer);
      if (!is.LinkIsUp()) return;
      const bool moved = before_.Find(id.node) && before_.Find(is.peer->node) &&
                         (was.peer || PortAt(before_, *is.peer).peer);
      AddCable(moved ? Kind::kLinkMoved : Kind::kLinkNew, id, *is.peer);
    } else if (is.peer) {
      const PortState from = LinkStateAt(before_, was);
      const PortState to = LinkStateAt(after_, is);
      if (to != from && to == PortState::kDown) {
        AddCable(Kind::kLinkDown, id, *is.peer);
      } else if (to != from && (from == PortState::kDown || from == PortState::kActive)) {
        AddCable(Kind::kLinkUp, id, *is.peer);
      } else if (to != from && to == PortState::kActive) {
        AddCable(Kind::kLinkActive, id, *is.peer);
      }
      if (was.lanes != is.lanes || was.speed != is.speed)
        AddCable(Kind::kRateChanged, id, *is.peer);
    }
  }

  void AddCable(Kind kind, PortId a, PortId b) {
    changes_.push_back({kind, std::min(a, b), std::max(a, b)});
  }

  const Fabric& before_;
  const Fabric& after_;
  std::vector<FabricChange> changes_;
  absl::flat_hash_set<AgentReport> listed_reports_;
};

bool IsOfWholeHost(Kind kind) { return kind == Kind::kHostRebooted || kind == Kind::kHostReported; }

// Returns `after` if it has `node`, and otherwise `before`.
const Fabric& FabricWith(Guid node, const Fabric& before, const Fabric& after) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): no caller passes a temporary.
  return after.Find(node) ? after : before;
}

// If `node` is an aggregation node, its switch.
std::optional<Guid> ParentSwitchOf(Guid node, const Fabric& before, const Fabric& after) {
  const Fabric& fabric = FabricWith(node, before, after);
  const EndPort* end = fabric.FindEndPort(fabric.Find(node)->ports.back().guid);
  if (!end || end->role != EndPort::Role::kAggregation) return std::nullopt;
  return fabric.switches()[*end->row];
}

std::string_view NounOf(const FabricChange& change, const Fabric& before, const Fabric& after) {
  if (!kWordings[Raw(change.kind)].noun.empty()) return kWordings[Raw(change.kind)].noun;
  const Guid node = change.port.node;
  if (FabricWith(node, before, after).RowOf(node)) return "switch";
  return ParentSwitchOf(node, before, after) ? "aggregation node" : "host";
}

// Names an adapter by its host where possible, since a factory description does not identify it.
std::string NameOf(const Node& node) {
  if (node.IsSwitch()) return DisplayName(node);
  const NameClaim claim = ClaimOf(node);
  if (claim.source == NameSource::kGuid) return claim.host;
  if (claim.source != NameSource::kAgent) return DisplayName(node);
  return claim.device.empty() ? claim.host : claim.host + ' ' + claim.device;
}

std::string NameOf(PortId port, const Fabric& before, const Fabric& after) {
  const Node* node = FabricWith(port.node, before, after).Find(port.node);
  if (!node) return "none";
  return port.port == PortNum{0} ? NameOf(*node)
                                 : fmt::format("{} port {}", NameOf(*node), Raw(port.port));
}

std::string RateOf(const Port& port) {
  return fmt::format("{}x {}", port.lanes, ToString(port.speed));
}

std::string LidOf(const Port& port) {
  return port.lmc == 0 ? fmt::format("{}", Raw(port.lid))
                       : fmt::format("{} with LMC {}", Raw(port.lid), port.lmc);
}

// Drops the changes that others imply.
void DropImplied(std::vector<FabricChange>& changes, const Fabric& before, const Fabric& after) {
  absl::flat_hash_set<Guid> came_or_went;
  absl::flat_hash_set<PortId> recabled;
  for (const FabricChange& change : changes) {
    if (change.kind <= Kind::kNodeReturned || change.kind == Kind::kNodeForgotten) {
      came_or_went.insert(change.port.node);
    }
    if (change.kind == Kind::kLinkMoved) recabled.insert({change.port, *change.peer});
  }
  const auto implied = [&](Kind kind, PortId end) {
    return came_or_went.contains(end.node) ||
           ((kind == Kind::kLinkDown || kind == Kind::kLinkForgotten) && recabled.contains(end));
  };
  std::erase_if(changes, [&](const FabricChange& change) {
    if (change.peer) {
      return change.kind != Kind::kLinkMoved &&
             (implied(change.kind, change.port) || implied(change.kind, *change.peer));
    }
    if (!came_or_went.contains(change.port.node)) return false;
    // An aggregation node comes and goes with its switch.
    const std::optional<Guid> host_switch = ParentSwitchOf(change.port.node, before, after);
    return host_switch && came_or_went.contains(*host_switch);
  });
}

// Describes `changes`, which all have the same kind and noun.
std::string Clause(std::span<const FabricChange> changes, const Fabric& before,
                   const Fabric& after) {
  if (changes.size() == 1) return ToString(changes[0], before, after);
  const std::string_view noun = NounOf(changes[0], before, after);
  const std::string_view verb = kWordings[Raw(changes[0].kind)].verb;
  std::size_t count = changes.size();
  if (noun == "host" && !IsOfWholeHost(changes[0].kind)) {
    absl::flat_hash_set<std::string> names;
    for (const FabricChange& change : changes) {
      names.insert(
          ClaimOf(*FabricWith(change.port.node, before, after).Find(change.port.node)).host);
    }
    if (names.size() == 1)
      return fmt::format("host {}: {} ({} adapters)", verb, *names.begin(), count);
    count = names.size();
  }
  return fmt::format("{} {}{} {}", count, noun, noun == "switch" ? "es" : "s", verb);
}

}  // namespace

std::vector<FabricChange> Changes(const Fabric& before, const Fabric& after) {
  return Comparison(before, after).Run();
}

std::set<Guid> SwitchesWithChangedLinks(const Fabric& before, const Fabric& after) {
  const auto is_same_link = [](const Port& was, const Port& now) {
    return was.LinkIsUp() == now.LinkIsUp() && was.peer == now.peer && was.state <= now.state;
  };
  std::set<Guid> switches;
  for (const Guid node : after.switches()) {
    const Node* earlier = before.Find(node);
    if (earlier && !std::ranges::equal(earlier->ports, after.Find(node)->ports, is_same_link)) {
      switches.insert(node);
    }
  }
  return switches;
}

std::string ToString(const FabricChange& change, const Fabric& before, const Fabric& after) {
  std::string text =
      fmt::format("{} {}: {}", NounOf(change, before, after), kWordings[Raw(change.kind)].verb,
                  IsOfWholeHost(change.kind) ? ClaimOf(*after.Find(change.port.node)).host
                                             : NameOf(change.port, before, after));
  if (change.peer) text += " - " + NameOf(*change.peer, before, after);
  if (change.kind == Kind::kRateChanged) {
    const bool here = RateOf(PortAt(before, change.port)) != RateOf(PortAt(after, change.port));
    const PortId end = here ? change.port : *change.peer;
    text += fmt::format(", from {} to {}", RateOf(PortAt(before, end)), RateOf(PortAt(after, end)));
  } else if (change.kind == Kind::kLidChanged) {
    text += fmt::format(", from {} to {}", LidOf(PortAt(before, change.port)),
                        LidOf(PortAt(after, change.port)));
  } else if (change.kind == Kind::kRenamed) {
    text += ", was " + DisplayName(*before.Find(change.port.node));
  }
  return text;
}

std::string Summarize(const Fabric& before, const Fabric& after) {
  std::vector<FabricChange> changes = Changes(before, after);
  if (changes.empty()) return before == after ? "no change" : "details changed";
  DropImplied(changes, before, after);
  // Grouped by kind, with switches first.
  std::map<std::tuple<Kind, bool, std::string_view>, std::vector<FabricChange>> groups;
  for (const FabricChange& change : changes) {
    const std::string_view noun = NounOf(change, before, after);
    groups[{change.kind, noun != "switch", noun}].push_back(change);
  }
  std::vector<std::string> clauses;
  std::size_t others = 0;
  for (const auto& [key, group] : groups) {
    if (clauses.size() < kMaxClauses) {
      clauses.push_back(Clause(group, before, after));
    } else {
      others += group.size();
    }
  }
  if (others > 0) clauses.push_back(fmt::format("and {} more", others));
  return absl::StrJoin(clauses, "; ");
}

}  // namespace mapperd
