// Describes the switches that keep their cables although they do not answer. Pure.
#pragma once

#include <vector>

#include "core/fabric/labels.h"
#include "core/fabric/problem.h"
#include "fmt/core.h"
#include "mapperd/discovery/silence.h"

namespace mapperd {

inline std::vector<Problem> ProblemsOf(const SilentSwitches& silent, const Fabric& seen) {
  if (silent.empty()) return {};
  std::vector<Guid> switches;
  switches.reserve(silent.size());
  for (const auto& [node, silence] : silent) switches.push_back(node);
  return {{ProblemKind::kSwitchNotAnswering,
           fmt::format("no answer comes from {}, though the links there are Active. The routes "
                       "stay, but no table can be read or repaired there: if this lasts, check the "
                       "firmware and the M_Key",
                       ListSome(seen, switches)),
           SubjectsOf(seen, switches)}};
}

}  // namespace mapperd
