// How much better mapperd's routes would spread the traffic.
#include <algorithm>

#include "core/doctor/context.h"
#include "core/routing/router.h"

namespace mapperd::doctor {
namespace {

// Whether the scores compare like with like, and new routes are the admin's to have.
bool IsFair(const DoctorContext& context) {
  const Policy& policy = context.map.policy;
  return context.diagnosis.host_pairs->unreachable == 0 && !policy.frozen &&
         policy.drained_links.empty() && policy.drained_nodes.empty() &&
         std::ranges::none_of(context.map.holds, &Hold::held) &&
         AdaptiveSwitches(context.fabric).empty();
}

}  // namespace

void CheckGain(DoctorContext& context, ParallelFor parallel) {
  const Fabric& fabric = context.fabric;
  Diagnosis& diagnosis = context.diagnosis;
  diagnosis.computed = RouteFabric(fabric, parallel);
  diagnosis.attainable = ScoreBalance(fabric, diagnosis.computed.routes, parallel);
  if (!diagnosis.host_pairs) return;
  if (diagnosis.host_pairs->unknown > 0) {
    return context.Skip("gain", "routes that are unknown cannot be scored");
  }
  const Balance now =
      diagnosis.balance.emplace(ScoreBalance(fabric, context.map.routing.routes, parallel));
  if (!IsFair(context) || now.random == 0 || now.shift == 0) return;
  diagnosis.gain = Balance{diagnosis.attainable.random / now.random - 1,
                           diagnosis.attainable.shift / now.shift - 1};
}

}  // namespace mapperd::doctor
