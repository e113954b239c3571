// Finds links that flap, and error counters that rise.

#include "absl/strings/str_join.h"
#include "core/doctor/checks.h"
#include "core/util/counting.h"
#include "fmt/format.h"

namespace mapperd::doctor {
namespace {

// A healthy link may have this many in an hour: that is a bit error rate of about 10^-12 at 4x QDR.
constexpr std::uint64_t kFewSymbolErrors = 120;

// The names that perfquery prints, in the order of Rise::Counter.
constexpr std::array kCounterNames = {"SymbolErrorCounter",
                                      "LinkErrorRecoveryCounter",
                                      "PortRcvErrors",
                                      "LocalLinkIntegrityErrors",
                                      "ExcessiveBufferOverrunErrors",
                                      "PortXmitDiscards",
                                      "VL15Dropped"};

bool IsDiscard(const Rise& rise) { return rise.counter == Rise::Counter::kTransmitDiscards; }

bool IsManagementDrop(const Rise& rise) { return rise.counter == Rise::Counter::kVl15Dropped; }

bool BlamesCable(const Rise& rise) {
  return !IsDiscard(rise) && !IsManagementDrop(rise) &&
         (rise.counter != Rise::Counter::kSymbolErrors || rise.saturated ||
          rise.by > kFewSymbolErrors);
}

// `rises` holds the counters that rose at either end of one cable.
Finding RisingErrorsFinding(const DoctorContext& context, const std::vector<Rise>& rises) {
  const PortId end = rises[0].port;
  const std::string counters = absl::StrJoin(rises, ", ", [&](std::string* text, const Rise& rise) {
    *text += fmt::format("{} +{} at the {} end{}", kCounterNames[Raw(rise.counter)], rise.by,
                         rise.port == end ? "first" : "second",
                         rise.saturated ? " (now at its top, so it shows no more)" : "");
  });
  const bool is_bad = std::ranges::any_of(rises, BlamesCable);
  return {is_bad ? kWarning : kAdvice,
          "rising-errors",
          fmt::format("{}: {}, since {}", context.CableName(end), counters,
                      Utc(std::ranges::min(rises, {}, &Rise::from).from)),
          is_bad ? "Clean and reseat the cable, and replace it if the counters go on rising."
          : std::ranges::any_of(rises, IsManagementDrop)
              ? "Look for a slow switch, or for tools that flood it with management packets: the "
                "subnet manager's requests may be among those dropped."
          : std::ranges::all_of(rises, IsDiscard)
              ? "Look for congestion, or for a receiver that went down: discards alone seldom mean "
                "a bad cable."
              : "Look again later: so few symbol errors do no harm unless they grow.",
          {end}};
}

void CheckCounters(DoctorContext& context, const Health& health) {
  std::map<PortId, std::vector<Rise>> by_cable;
  for (const Rise& rise : health.rises) {
    const Port* port = context.fabric.Find(rise.port);
    by_cable[port && port->peer ? std::min(rise.port, *port->peer) : rise.port].push_back(rise);
  }
  std::multimap<std::uint64_t, Finding, std::greater<>> largest_first;
  for (const auto& [cable, rises] : by_cable) {
    largest_first.emplace(std::ranges::max(rises, {}, &Rise::by).by,
                          RisingErrorsFinding(context, rises));
  }
  for (auto& [by, finding] : largest_first) context.Add(std::move(finding));

  if (health.ports_watched == 0) {
    context.Skip("counters", "the daemon reads no port's counters yet");
  } else if (health.ports_compared < health.ports_watched) {
    context.Skip("counters", fmt::format("those of {} of {} have not been read twice yet",
                                         WithCommas(health.ports_watched - health.ports_compared),
                                         Pluralize(health.ports_watched, "port")));
  }
}

}  // namespace

void CheckErrors(DoctorContext& context) {
  const absl::StatusOr<Health>& health = context.evidence.health;
  if (!health.ok()) {
    const std::string reason(health.status().message());
    context.Skip("flaps", reason);
    return context.Skip("counters", reason);
  }
  std::vector<Flap> flaps = health->flaps;
  std::ranges::stable_sort(flaps, std::greater(), &Flap::failures);
  for (const Flap& flap : flaps) {
    context.Add(
        {kWarning,
         "flapping-link",
         fmt::format("{} went down {} times in the last hour, last at {}",
                     context.CableName(flap.link), flap.failures, Utc(flap.last)),
         context.map.mode == Mode::kRoute
             ? "Move routes off it with `mapctl drain link`, then reseat or replace the cable."
             : "Reseat or replace the cable. Until then, disable a port of it with "
               "`ibportstate`, if there is another path.",
         {flap.link}});
  }
  CheckCounters(context, *health);
}

}  // namespace mapperd::doctor
