// The subnet manager's rules for paths, as a message.
#pragma once

#include "core/fabric/path_rules.h"

namespace mapperd {

namespace v1 {
class PathRules;
}

void ToProto(const KnownRules& known, v1::PathRules* message);
// Accepts any message. Rules that no subnet manager could have are unknown.
KnownRules FromProto(const v1::PathRules& message);

}  // namespace mapperd
