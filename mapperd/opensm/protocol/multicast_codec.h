// Converts a wave's multicast plan to and from its message.
#pragma once

#include <optional>

#include "core/fabric/multicast.h"

namespace mapperd::opensm {

class MulticastUpdate;

void Pack(const MulticastPlan& plan, MulticastUpdate& message);
// Returns nothing if `message` is malformed, or if one of its trees has a cycle. A message with
// another number of trees than kMulticastTrees has its trees repeated or left out.
std::optional<MulticastPlan> Unpack(const MulticastUpdate& message);

}  // namespace mapperd::opensm
