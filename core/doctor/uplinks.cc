// Finds cables that are missing from a tree, even though no map ever had them. Real trees are
// uneven on purpose, so a switch is compared only with its siblings: the switches of its tier that
// are cabled to most of the same switches above.

#include "absl/strings/str_join.h"
#include "core/doctor/checks.h"
#include "core/routing/fat_tree.h"
#include "core/util/counting.h"
#include "fmt/core.h"

namespace mapperd::doctor {
namespace {

// Cables that are down count as present here, because CheckOutages reports them.
struct Switch {
  std::map<Row, std::vector<PortNum>> above;  // Uplink ports, by the switch that they lead to.
  std::set<Row> below;
  std::size_t uplinks = 0;
  std::size_t load = 0;  // Hosts, and cables from below.

  std::size_t CablesTo(Row row) const { return above.contains(row) ? above.at(row).size() : 0; }
};

std::vector<Switch> SwitchesOf(const routing::Graph& graph, const std::vector<int>& tiers) {
  std::vector<Switch> switches(graph.rows());
  for (Row row = 0; row < graph.rows(); ++row) {
    switches[row].load += graph.Hosts(row);
    for (const routing::Channel channel : graph.Cables(row)) {
      const Row to = graph.To(channel);
      if (tiers[to] <= tiers[row]) continue;
      switches[row].above[to].push_back(graph.PortOf(row, channel));
      ++switches[row].uplinks;
      switches[to].below.insert(row);
      ++switches[to].load;
    }
  }
  return switches;
}

// Returns the commonest value of `measure`. Of equally common values, returns the greatest.
template <typename Range, typename Measure>
std::size_t Usual(const Range& items, Measure measure) {
  std::map<std::size_t, std::size_t> counts;
  std::pair<std::size_t, std::size_t> best;
  for (const auto& item : items) {
    const std::size_t value = std::invoke(measure, item);
    best = std::max(best, {++counts[value], value});
  }
  return best.second;
}

std::vector<const Switch*> SiblingsOf(const std::vector<Switch>& switches, Row row) {
  std::map<Row, std::size_t> shared;
  for (const auto& [upper, ports] : switches[row].above) {
    for (const Row other : switches[upper].below) ++shared[other];
  }
  std::vector<const Switch*> siblings;
  for (const auto& [other, count] : shared) {
    if (other != row && 2 * count > switches[row].above.size())
      siblings.push_back(&switches[other]);
  }
  return siblings;
}

// Estimates the most cables that `self` should have to any one switch above. Returns 0 if nothing
// suggests that a cable is missing.
std::size_t IntendedBundle(const Switch& self, const std::vector<const Switch*>& siblings) {
  const std::size_t usual = Usual(siblings, &Switch::uplinks);
  if (self.load == 0 || self.uplinks >= usual) return 0;
  // A switch with few uplinks and few hosts, such as a management switch, has a different design.
  const bool is_small = 2 * self.load < Usual(siblings, &Switch::load);
  if (is_small && 2 * self.uplinks <= usual) return 0;
  if (self.above.size() == 1 && 2 * self.uplinks > usual) return usual;
  return Usual(self.above, [](const auto& bundle) { return bundle.second.size(); });
}

// True if `self` lacks at least a quarter of its siblings' uplinks, and at least the same share of
// their load. A half-filled rack is cabled that way. But a dump looks the same if hosts are off and
// cables are dead, so the finding remains as advice.
bool IsScaledDown(const Switch& self, const std::vector<const Switch*>& siblings) {
  const std::size_t usual = Usual(siblings, &Switch::uplinks);
  return 4 * self.uplinks <= 3 * usual &&
         self.load * usual <= self.uplinks * Usual(siblings, &Switch::load);
}

bool HasFreePort(const Node& node) {
  return std::any_of(node.ports.begin() + 1, node.ports.end(),
                     [](const Port& port) { return !port.peer; });
}

// The ports that are free on `node`, and by which most of its siblings reach `upper`.
std::vector<int> LikelyPorts(const Node& node, const std::vector<const Switch*>& siblings,
                             Row upper) {
  std::map<PortNum, std::size_t> votes;
  for (const Switch* sibling : siblings) {
    if (!sibling->above.contains(upper)) continue;
    for (const PortNum port : sibling->above.at(upper)) ++votes[port];
  }
  std::vector<int> ports;
  for (const auto& [port, count] : votes) {
    if (2 * count > siblings.size() && Raw(port) < node.ports.size() && !node.port(port).peer) {
      ports.push_back(Raw(port));
    }
  }
  return ports;
}

// True if `self` has the usual number of uplinks, but a sibling with the same load has more. Either
// that sibling is special, or so many cables are missing that the usual number is too low.
bool HasBetterCabledTwin(const Switch& self, const std::vector<const Switch*>& siblings) {
  return self.load > 0 && self.uplinks >= Usual(siblings, &Switch::uplinks) &&
         std::ranges::any_of(siblings, [&](const Switch* sibling) {
           return sibling->load == self.load && sibling->uplinks > self.uplinks;
         });
}

void CheckSwitch(DoctorContext& context, const Node& node, const Switch& self,
                 const std::vector<const Switch*>& siblings) {
  const std::size_t bundle = IntendedBundle(self, siblings);
  if (bundle == 0) return;

  std::set<Row> uppers;
  for (const Switch* sibling : siblings) {
    for (const auto& [upper, ports] : sibling->above) uppers.insert(upper);
  }
  for (const Row upper : uppers) {
    const Node& other = context.fabric.SwitchAt(upper);
    const std::size_t has = self.CablesTo(upper);
    const std::size_t better = std::ranges::count_if(
        siblings, [&](const Switch* sibling) { return sibling->CablesTo(upper) > has; });
    if (has >= bundle || 2 * better <= siblings.size() || other.absent_since ||
        !HasFreePort(other)) {
      continue;
    }
    std::string summary = fmt::format(
        "{} has {} to {}, where {} of the {} switches like it have {}", context.Name(node.guid),
        has == 0 ? "no cable" : Pluralize(has, "cable"), context.Name(other.guid), better,
        siblings.size(), has == 0 ? "one or more" : "more");
    if (const std::vector<int> ports = LikelyPorts(node, siblings, upper); !ports.empty()) {
      summary += fmt::format("; look at its port{} {}", ports.size() > 1 ? "s" : "",
                             absl::StrJoin(ports, ", "));
    }
    context.Add({.severity = IsScaledDown(self, siblings) ? kAdvice : kWarning,
                 .kind = "missing-uplink",
                 .summary = std::move(summary),
                 .next_step = "Look for a dead or unplugged cable between the two. `mapctl diff` "
                              "compares the fabric with a cabling plan.",
                 .nodes = {node.guid, other.guid}});
  }
}

}  // namespace

void CheckUplinks(DoctorContext& context) {
  const routing::Graph& graph = context.graph;
  if (graph.cable_ends() == 0) return;
  const std::vector<int> tiers = routing::Tiers(graph);
  if (tiers.empty()) {
    return context.Skip("uplinks",
                        "the fabric is no tree; `mapctl diff` compares it with a cabling plan");
  }
  const std::vector<Switch> switches = SwitchesOf(graph, tiers);
  std::size_t doubtful = 0;
  for (Row row = 0; row < graph.rows(); ++row) {
    const Node& node = context.fabric.SwitchAt(row);
    if (node.absent_since || !HasFreePort(node)) continue;
    const std::vector<const Switch*> siblings = SiblingsOf(switches, row);
    CheckSwitch(context, node, switches[row], siblings);
    doubtful += HasBetterCabledTwin(switches[row], siblings);
  }
  if (doubtful == 0) return;
  context.Skip(
      "uplinks",
      fmt::format("cables may be missing at {}, with the usual uplinks but fewer than another with "
                  "the same load; `mapctl diff` compares the fabric with a cabling plan",
                  Pluralize(doubtful, "switch", "switches")));
}

}  // namespace mapperd::doctor
