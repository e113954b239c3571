#pragma once

#include <gtest/gtest.h>

#include "absl/status/statusor.h"
#include "core/fabric/changes.h"

namespace mapperd::test {

inline testing::AssertionResult Same(const absl::StatusOr<Fabric>& found, const Fabric& wanted) {
  if (!found.ok()) return testing::AssertionFailure() << found.status();
  if (*found == wanted) return testing::AssertionSuccess();
  testing::AssertionResult failure = testing::AssertionFailure() << Summarize(wanted, *found);
  for (const Node& node : wanted.nodes()) {
    const Node* other = found->Find(node.guid);
    if (other == nullptr || *other != node) failure << "\n  differs: " << DisplayName(node);
  }
  return failure;
}

}  // namespace mapperd::test
