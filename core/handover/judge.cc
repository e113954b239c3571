#include "core/handover/judge.h"

#include <array>
#include <charconv>

#include "core/fabric/labels.h"
#include "core/handover/engine_settings.h"
#include "core/util/counting.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

using Action = HandoverVerdict::Action;
using Check = HandoverVerdict::Check;
using Version = OpenSmVersion;

constexpr std::uint32_t kMellanoxVendor = 0x2c9;
constexpr std::uint16_t kQuantum2 = 0xd2f2;  // The NDR switch. Later chips have higher ids.

// OpenSM learned to read the speeds of NDR switches only after its release 3.3.24.
constexpr Version kFirstWithNdr = {3, 3, 25};
// NVIDIA's OpenSM, which numbers its releases from 5. It alone has virtual ports and later chips.
constexpr Version kFirstOfVendor = {5, 0, 0};

// The oldest OpenSM that can manage the node's chip at its links' speeds.
Version VersionNeededBy(const Node& node) {
  if (node.IsSwitch() && node.vendor_id == kMellanoxVendor && node.device_id >= kQuantum2) {
    return node.device_id == kQuantum2 ? kFirstWithNdr : kFirstOfVendor;
  }
  const auto runs_ndr = [](const Port& port) { return port.speed >= Speed::kNdr; };
  return std::ranges::any_of(node.ports, runs_ndr) ? kFirstWithNdr : Version{};
}

class Judge {
 public:
  Judge(const Fabric& fabric, const HandoverFacts& facts)
      : fabric_(fabric),
        facts_(facts),
        version_(ParseOpenSmVersion(facts.opensm_version).value_or(Version{})) {}

  HandoverVerdict Run() && {
    CheckTables();
    CheckLanes();
    CheckAdaptiveRouting();
    CheckVirtualPorts();
    CheckChips();
    CheckOtherSubnets();
    verdict_.must_route = MustRoute();
    if (verdict_.must_route) {
      std::ranges::move(verdict_.obstacles, std::back_inserter(verdict_.warnings));
      verdict_.obstacles.clear();
    }
    if (!verdict_.obstacles.empty()) verdict_.action = Action::kRefuse;
    return std::move(verdict_);
  }

 private:
  bool MustRoute() const {
    if (!facts_.plugin) return false;
    // Nobody else would repair routes that OpenSM has taken from us. And routes that have lost
    // their lanes can deadlock, which is worse than any obstacle.
    if (facts_.must_route || facts_.plugin->has_taken_routes ||
        verdict_.action == Action::kReplaceRoutes) {
      return true;
    }
    // A plug-in of an older release cannot give the subnet back to another engine.
    return facts_.plugin->version.empty() && facts_.tables && facts_.tables->hosts.unreachable > 0;
  }

  std::vector<Guid> PresentNodes(auto matches) const {
    std::vector<Guid> nodes;
    for (const Node& node : fabric_.nodes()) {
      if (!node.absent_since && matches(node)) nodes.push_back(node.guid);
    }
    return nodes;
  }

  void Skip(Check check, std::string reason) {
    verdict_.unchecked.push_back({check, std::move(reason)});
  }

  void CheckTables() {
    if (!facts_.tables)
      return Skip(Check::kTables,
                  "the switches' tables are not known, nor whether they need lanes");
    const Pairs& hosts = facts_.tables->hosts;
    if (hosts.unknown > 0) {
      Skip(Check::kTables,
           fmt::format("the routes of {} of hosts are unknown", Pluralize(hosts.unknown, "pair")));
    }
    if (hosts.connected > hosts.unreachable + hosts.unknown) {
      verdict_.action = Action::kKeepRoutes;
    } else if (hosts.unknown == 0) {
      verdict_.action = Action::kRouteFromScratch;
    }
  }

  void CheckLanes() {
    using enum LaneCheck::Result;
    if (!facts_.tables || facts_.tables->host_credit_loop.empty()) return;
    const std::optional<OpenSmFacts>& plugin = facts_.plugin;
    const bool has_lane_engine = plugin && EngineUsesLanes(plugin->old_engine);
    // A plug-in of an older release has not looked for signs of lanes.
    const bool has_no_signs = plugin && !plugin->version.empty() && !plugin->may_need_lanes;
    const LaneCheck::Result result = facts_.lanes.result;
    if (!has_lane_engine && (result == kLoop || (result != kNoLoop && has_no_signs))) {
      verdict_.warnings.push_back(
          {Check::kLanes, "the routes between hosts have a credit loop that no lane breaks",
           "mapperd keeps those routes until you run `mapctl rebalance --force`"});
      return;
    }
    if (result != kNoLoop && !has_lane_engine) {
      Skip(Check::kLanes, "the service levels and virtual lanes of the routes have not been read");
    }
    HandoverVerdict::Obstacle obstacle{
        Check::kLanes,
        result == kNoLoop || has_lane_engine
            ? "the routes avoid deadlock only by using several virtual lanes, and mapperd assigns "
              "no lanes"
            : "the routes have a credit loop on one lane, so they may rely on several virtual "
              "lanes, and mapperd assigns no lanes",
        facts_.is_discovered
            ? "Stay in observe mode. Or, while no job runs, hand over with `routing_engine "
              "mapperd,no_fallback` as the only routing_engine line in OpenSM's settings. mapperd "
              "then replaces the routes"
            : "Run preflight with a daemon in observe mode, which reads the lanes"};
    if (plugin && !has_lane_engine) {
      verdict_.action = Action::kReplaceRoutes;
      verdict_.warnings.push_back(std::move(obstacle));
    } else {
      verdict_.obstacles.push_back(std::move(obstacle));
    }
  }

  void CheckAdaptiveRouting() {
    if (!facts_.is_discovered) Skip(Check::kAdaptiveRouting, "a dump does not show it");
    std::vector<Guid> switches = AdaptiveSwitches(fabric_);
    if (switches.empty()) return;
    const std::vector<Guid> rejecting =
        PresentNodes([](const Node& node) { return node.adaptive && node.rejects_lft_writes; });
    if (!rejecting.empty()) {
      // No setting helps here, since no route could be installed.
      verdict_.obstacles.push_back(
          {Check::kAdaptiveRouting,
           fmt::format("adaptive routing is on in {}, where it makes table writes fail",
                       ListSome(fabric_, rejecting)),
           "Turn it off in the subnet manager, or stay in observe mode", rejecting});
      return;
    }
    (facts_.take_over_adaptive ? verdict_.warnings : verdict_.obstacles)
        .push_back({Check::kAdaptiveRouting,
                    fmt::format("adaptive routing may be on in {}, and mapperd's table writes "
                                "would turn it off",
                                ListSome(fabric_, switches)),
                    "Turn it off in the subnet manager, or set take_over_adaptive = true, or stay "
                    "in observe mode",
                    std::move(switches)});
  }

  // With no working route there is nothing to protect, and a refusal would leave the subnet down.
  void AddUnsupported(Check check, std::string_view what, std::vector<Guid> nodes) {
    if (nodes.empty()) return;
    const bool goes_ahead =
        facts_.take_over_unsupported || verdict_.action == Action::kRouteFromScratch;
    const std::string opensm = version_ == Version{} ? "upstream OpenSM"
                                                     : fmt::format("OpenSM {}.{}.{}", version_[0],
                                                                   version_[1], version_[2]);
    (goes_ahead ? verdict_.warnings : verdict_.obstacles)
        .push_back(
            {check,
             fmt::format("{} cannot manage the {} of {}", opensm, what, ListSome(fabric_, nodes)),
             "Use the vendor's subnet manager, and stay in observe mode. If you know that "
             "this OpenSM works for your jobs, set take_over_unsupported = true",
             std::move(nodes)});
  }

  void CheckVirtualPorts() {
    if (version_ >= kFirstOfVendor) return;
    if (!facts_.knows_virtual_ports) {
      Skip(Check::kVirtualPorts,
           facts_.is_discovered ? "this map does not show them" : "a dump does not show them");
    }
    AddUnsupported(Check::kVirtualPorts, "virtual ports (SR-IOV)",
                   PresentNodes([](const Node& node) {
                     return std::ranges::any_of(node.ports, &Port::virtual_ports);
                   }));
  }

  void CheckChips() {
    const auto lacks_id = [](const Node& node) { return node.IsSwitch() && node.device_id == 0; };
    if (!facts_.is_discovered && !PresentNodes(lacks_id).empty()) {
      Skip(Check::kChips, "this dump lacks the device ids of switches");
    }
    AddUnsupported(Check::kChips, "NDR or later chips", PresentNodes([&](const Node& node) {
                     return version_ < VersionNeededBy(node);
                   }));
  }

  void CheckOtherSubnets() {
    if (!facts_.other_subnets) {
      return Skip(Check::kOtherSubnets,
                  "no daemon has reported the ports of the master subnet manager's node");
    }
    if (facts_.other_subnets->empty()) return;
    std::vector<std::string> ports;
    for (const Guid port : *facts_.other_subnets) ports.push_back(ToString(port));
    verdict_.obstacles.push_back(
        {Check::kOtherSubnets,
         fmt::format("OpenSM's node is on other subnets too, by the ports {}. Their OpenSMs would "
                     "read the same opensm.conf, and so load the plug-in with no daemon",
                     ListSome(ports)),
         "Give this subnet's OpenSM a settings file of its own, with the drop-in that "
         "deploying.md describes"});
  }

  const Fabric& fabric_;
  const HandoverFacts& facts_;
  const Version version_;
  HandoverVerdict verdict_;
};

}  // namespace

std::optional<OpenSmVersion> ParseOpenSmVersion(std::string_view text) {
  if (text.starts_with("OpenSM ")) text.remove_prefix(text.find(' ') + 1);
  OpenSmVersion version{};
  std::size_t numbers = 0;
  while (numbers < version.size()) {
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), version[numbers]);
    if (error != std::errc()) break;
    ++numbers;
    text.remove_prefix(end - text.data());
    if (!text.starts_with('.')) break;
    text.remove_prefix(1);
  }
  return numbers >= 2 ? std::optional(version) : std::nullopt;
}

HandoverVerdict JudgeHandover(const Fabric& fabric, const HandoverFacts& facts) {
  return Judge(fabric, facts).Run();
}

std::string_view ToString(Action action) {
  return std::array{"unknown", "keep-routes", "route-from-scratch", "replace-routes", "refuse"}.at(
      Raw(action));
}

std::string_view ToString(Check check) {
  return std::array{"tables",        "lanes", "adaptive-routing",
                    "virtual-ports", "chips", "other-subnets"}
      .at(Raw(check));
}

}  // namespace mapperd
