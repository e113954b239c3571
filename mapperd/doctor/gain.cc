// How much better mapperd's routes would spread the traffic.
#include <algorithm>

#include "mapperd/doctor/chart.h"
#include "mapperd/routing/router.h"

namespace mapperd::doctor {
namespace {

// Whether the scores compare like with like, and new routes are the admin's to have.
bool IsFair(const Chart& chart) {
  const Policy& policy = chart.map.policy;
  return chart.diagnosis.host_pairs->unreachable == 0 && !policy.frozen &&
         policy.drained_links.empty() && policy.drained_nodes.empty() &&
         std::ranges::none_of(chart.map.holds, &Hold::held) &&
         AdaptiveSwitches(chart.fabric).empty();
}

}  // namespace

void CheckGain(Chart& chart, ParallelFor parallel) {
  const Fabric& fabric = chart.fabric;
  Diagnosis& diagnosis = chart.diagnosis;
  diagnosis.computed = RouteFabric(fabric, parallel);
  diagnosis.attainable = ScoreBalance(fabric, diagnosis.computed.routes, parallel);
  if (!diagnosis.host_pairs) return;
  if (diagnosis.host_pairs->unknown > 0) {
    return chart.Skip("gain", "routes that are unknown cannot be scored");
  }
  const Balance now =
      diagnosis.balance.emplace(ScoreBalance(fabric, chart.map.routing.routes, parallel));
  if (!IsFair(chart) || now.random == 0 || now.shift == 0) return;
  diagnosis.gain = Balance{diagnosis.attainable.random / now.random - 1,
                           diagnosis.attainable.shift / now.shift - 1};
}

}  // namespace mapperd::doctor
