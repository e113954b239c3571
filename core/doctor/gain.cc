// Measures how much better mapperd's routes would balance the traffic than the current routes do.
#include <algorithm>

#include "core/doctor/checks.h"
#include "core/routing/router.h"

namespace mapperd::doctor {
namespace {

// The scores are not comparable if hosts are unreachable, if a freeze, a drain or a hold-down
// restricts the routes, or if switches route adaptively.
bool IsGainMeaningful(const DoctorContext& context) {
  const Policy& policy = context.map.policy;
  return context.diagnosis.host_pairs->unreachable == 0 && !policy.frozen &&
         policy.drained_links.empty() && policy.drained_nodes.empty() &&
         std::ranges::none_of(context.map.holds, &Hold::held) &&
         AdaptiveSwitches(context.fabric).empty();
}

}  // namespace

void CheckGain(DoctorContext& context) {
  const Fabric& fabric = context.fabric;
  Diagnosis& diagnosis = context.diagnosis;
  diagnosis.computed = RouteFabric(fabric, context.parallel);
  diagnosis.attainable = ScoreBalance(fabric, diagnosis.computed.routes, context.parallel);
  if (!diagnosis.host_pairs) return;
  if (diagnosis.host_pairs->unknown > 0) {
    return context.Skip("gain", "routes that are unknown cannot be scored");
  }
  const Balance now =
      diagnosis.balance.emplace(ScoreBalance(fabric, context.map.routing.routes, context.parallel));
  if (!IsGainMeaningful(context) || now.random == 0 || now.shift == 0) return;
  diagnosis.gain = Balance{diagnosis.attainable.random / now.random - 1,
                           diagnosis.attainable.shift / now.shift - 1};
}

}  // namespace mapperd::doctor
