#include "core/verify/verifier.h"

#include <algorithm>

#include "core/util/status_macros.h"
#include "core/verify/wave_check.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// `writes` must be sorted.
absl::Status Validate(const Routes& routes, std::span<const Write> writes, std::size_t wave) {
  for (std::size_t i = 0; i < writes.size(); ++i) {
    const auto [column, row, port] = writes[i];
    const bool exists = column < routes.columns.size() && row < routes.switches.size();
    if (exists && (i == 0 || writes[i - 1].column != column || writes[i - 1].row != row)) continue;
    return absl::InvalidArgumentError(fmt::format("wave {} writes row {} of column {}{}", wave, row,
                                                  column,
                                                  exists ? " twice" : ", which does not exist"));
  }
  return absl::OkStatus();
}

}  // namespace

Report Verify(const Fabric& fabric, const Routes& routes, ParallelFor parallel) {
  return Verifier(parallel).Check(fabric, routes);
}

Report Verifier::Check(const Fabric& fabric, const Routes& routes) {
  state_.Load(fabric, routes);
  return state_.MakeReport(fabric, routes, parallel_);
}

absl::StatusOr<Transition> Verifier::CheckWaves(const Fabric& fabric, const Routes& from,
                                                std::span<const std::vector<Write>> waves) {
  state_.Load(fabric, from);
  Transition transition = {.routes = from};
  std::vector<Write> sorted;
  for (std::span<const Write> writes : waves) {
    if (!std::ranges::is_sorted(writes)) {
      sorted.assign(writes.begin(), writes.end());
      std::ranges::sort(sorted);
      writes = sorted;
    }
    RETURN_IF_ERROR(Validate(from, writes, transition.waves.size() + 1));
    transition.waves.push_back(verify::CheckWave(fabric, writes, transition.routes, state_));
  }
  transition.report = state_.MakeReport(fabric, transition.routes, parallel_);
  return transition;
}

}  // namespace mapperd
