// Finds slow and narrow links. The map does not record what rates a port supports. A link is
// therefore compared with similar links, and with the lowest speed at which the chips at its ends
// are sold.

#include "core/doctor/checks.h"
#include "core/util/counting.h"
#include "fmt/core.h"

namespace mapperd::doctor {
namespace {

constexpr int kFullWidth = 4;
constexpr std::size_t kMaxUnsplitPorts = 65;  // Quantum-2 has 64, and one for its aggregation node.
// A slow host link is reported only if faster links outnumber the others by this factor.
constexpr int kOutnumbered = 3;
// If this many hosts of one switch run at the same low rate, they were probably bought that way.
constexpr int kBatch = 4;

// A chip is sold at several speeds, so its device id gives only the speed that every model reaches.
struct Chip {
  std::uint16_t device_id;
  Speed least;
};
constexpr std::uint32_t kMellanox = 0x02c9;
constexpr std::array<Chip, 14> kChips = {{{0x673c, Speed::kQdr},    // ConnectX, 40 Gb/s.
                                          {0x1003, Speed::kQdr},    // ConnectX-3.
                                          {0x1007, Speed::kQdr},    // ConnectX-3 Pro.
                                          {0x1011, Speed::kQdr},    // Connect-IB.
                                          {0x1013, Speed::kFdr},    // ConnectX-4.
                                          {0x1017, Speed::kEdr},    // ConnectX-5.
                                          {0x1019, Speed::kEdr},    // ConnectX-5 Ex.
                                          {0x101b, Speed::kEdr},    // ConnectX-6.
                                          {0x1021, Speed::kEdr},    // ConnectX-7.
                                          {0xc738, Speed::kQdr},    // SwitchX.
                                          {0xcb20, Speed::kEdr},    // Switch-IB.
                                          {0xcf08, Speed::kEdr},    // Switch-IB 2.
                                          {0xd2f0, Speed::kHdr},    // Quantum.
                                          {0xd2f2, Speed::kHdr}}};  // Quantum-2.

Speed LeastSpeed(const Node& node) {
  const auto chip = std::ranges::find(kChips, node.device_id, &Chip::device_id);
  return node.vendor_id == kMellanox && chip != kChips.end() ? chip->least : Speed::kUnknown;
}

struct Rate {
  std::uint32_t megabits = 0;
  int lanes = 0;
  Speed speed = Speed::kUnknown;

  friend auto operator<=>(const Rate&, const Rate&) = default;
};

std::string Text(const Rate& rate) {
  return fmt::format("{}x {}", rate.lanes, ToString(rate.speed));
}

struct Link {
  PortId near;  // The adapter's end, if it has one.
  PortId far;
  Rate rate;  // The lower of what its ends report.
};

struct Fault {
  bool is_narrow = false;
  std::string reason;  // Continues "runs at 4x DDR, ".
  Finding::Severity severity = kWarning;
};

// Returns the links that carry jobs' traffic and whose rate is known.
std::vector<Link> LinksOf(const DoctorContext& context) {
  std::vector<Link> links;
  for (const PortId end : context.cables) {
    Link link{end, context.Peer(end)};
    const EndPort* adapter = context.AdapterAt(end);
    if (!context.fabric.Find(end)->LinkIsUp() || link.near.node == link.far.node ||
        (adapter && adapter->role == EndPort::Role::kAggregation)) {
      continue;
    }
    for (const Port* port : {context.fabric.Find(link.near), context.fabric.Find(link.far)}) {
      const Rate rate{MegabitsPerSecond(*port), port->lanes, port->speed};
      if (rate.megabits > 0 && (link.rate.megabits == 0 || rate < link.rate)) link.rate = rate;
    }
    if (link.rate.megabits > 0) links.push_back(link);
  }
  return links;
}

class RateChecker {
 public:
  RateChecker(const Fabric& fabric, std::span<const Link> links) : fabric_(fabric) {
    for (const Link& link : links) {
      for (const Guid node : {link.near.node, link.far.node}) by_node_[node].push_back(&link);
      if (!JoinsSwitches(link)) ++host_rates_[ModelsOf(link)][link.rate];
    }
  }

  std::optional<Fault> FaultOf(const Link& link) const {
    if (link.rate.lanes == 1) return Fault{true, "on one lane alone"};
    if (auto fault = JoinsSwitches(link) ? AmongSwitches(link) : AmongHosts(link)) return fault;
    const Speed least = std::min(LeastSpeed(*fabric_.Find(link.near.node)),
                                 LeastSpeed(*fabric_.Find(link.far.node)));
    if (link.rate.speed >= least) return std::nullopt;
    return Fault{false, fmt::format("though both ends are built for {} or more", ToString(least))};
  }

 private:
  // The vendor and device ids at each end. The output of `ibnetdiscover -p` has neither, so the
  // vendor is then taken from the GUID.
  using Models = std::array<std::uint64_t, 2>;

  Models ModelsOf(const Link& link) const {
    const auto model = [&](Guid guid) -> std::uint64_t {
      const Node& node = *fabric_.Find(guid);
      const std::uint64_t maker = node.device_id == 0 ? Raw(guid) >> 40 : node.vendor_id;
      return maker << 16 | node.device_id;
    };
    return {model(link.near.node), model(link.far.node)};
  }

  bool JoinsSwitches(const Link& link) const { return fabric_.Find(link.near.node)->IsSwitch(); }

  // A link between switches is reported only if both switches have a faster or wider link.
  std::optional<Fault> AmongSwitches(const Link& link) const {
    std::optional<Rate> both_reach;
    bool both_are_wider = true;
    bool twin_is_wider = false;
    for (const Guid node : {link.near.node, link.far.node}) {
      Rate best = link.rate;
      int wider_lead = 0;
      for (const Link* other : by_node_.at(node)) {
        if (other->rate.speed > link.rate.speed) best = std::max(best, other->rate);
        if (!JoinsSwitches(*other)) continue;  // Hosts are often narrower on purpose.
        const bool is_wider = other->rate.lanes > link.rate.lanes;
        wider_lead += is_wider ? 1 : -1;
        twin_is_wider |=
            is_wider && other->near.node == link.near.node && other->far.node == link.far.node;
      }
      both_reach = std::min(both_reach.value_or(best), best);
      both_are_wider &= wider_lead >= 0;
    }
    if (link.rate.lanes < kFullWidth && (both_are_wider || twin_is_wider)) {
      return Fault{true, "though other cables of both switches are wider"};
    }
    if (both_reach->megabits <= link.rate.megabits) return std::nullopt;
    return Fault{false,
                 fmt::format("though both switches reach {} on other cables", Text(*both_reach))};
  }

  // A host link is reported only if its rate is rare among the links between the same two models,
  // and is not usual on its switch.
  std::optional<Fault> AmongHosts(const Link& link) const {
    const Models models = ModelsOf(link);
    int faster = 0;
    int others = 0;
    std::pair<int, Rate> usual;  // The count and the rate of the commonest faster links.
    for (const auto& [rate, count] : host_rates_.at(models)) {
      const bool is_faster = rate.megabits > link.rate.megabits;
      (is_faster ? faster : others) += count;
      if (is_faster) usual = std::max(usual, {count, rate});
    }
    if (faster < kOutnumbered * others) return std::nullopt;

    const std::vector<const Link*>& of_switch = by_node_.at(link.far.node);
    const auto alike = std::ranges::count_if(of_switch, [&](const Link* other) {
      return !JoinsSwitches(*other) && other->rate == link.rate && ModelsOf(*other) == models;
    });
    const bool switch_can = std::ranges::any_of(
        of_switch, [&](const Link* other) { return other->rate.megabits > link.rate.megabits; });
    if (alike >= kBatch || !switch_can) return std::nullopt;

    Fault fault{link.rate.speed >= usual.second.speed,
                fmt::format("where {} like it run at {}", Pluralize(usual.first, "cable"),
                            Text(usual.second))};
    if (!fault.is_narrow) return fault;
    if (link.rate.lanes >= kFullWidth) return std::nullopt;
    if (link.rate.speed < Speed::kHdr) return fault;
    if (IsSplit(link.far)) return std::nullopt;
    fault.severity = kAdvice;  // HDR100 and NDR200 adapters share ids with 4x ones.
    return fault;
  }

  // A splitter cable turns an odd-numbered port and the next port into two ports of half the width.
  bool IsSplit(PortId port) const {
    const int number = Raw(port.port);
    const Port* other_half =
        fabric_.Find({port.node, static_cast<PortNum>(number % 2 == 1 ? number + 1 : number - 1)});
    return fabric_.Find(port.node)->ports.size() - 1 > kMaxUnsplitPorts ||
           (other_half && other_half->peer && other_half->lanes == 2);
  }

  const Fabric& fabric_;
  absl::flat_hash_map<Guid, std::vector<const Link*>> by_node_;
  std::map<Models, std::map<Rate, int>> host_rates_;  // How many links run at each.
};

}  // namespace

void CheckRates(DoctorContext& context) {
  const std::vector<Link> links = LinksOf(context);
  const RateChecker checker(context.fabric, links);
  for (const Link& link : links) {
    const std::optional<Fault> fault = checker.FaultOf(link);
    if (!fault) continue;
    context.Add(
        {fault->severity,
         fault->is_narrow ? "narrow-link" : "slow-link",
         fmt::format("{} runs at {}, {}", context.CableName(link.near), Text(link.rate),
                     fault->reason),
         "See with `ibportstate` what both ends support. If that is more, reseat the cable, "
         "and replace it if the link comes back no better.",
         {link.near}});
  }
}

}  // namespace mapperd::doctor
