// Converts the SM's rules for path records to and from their protobuf message.
#pragma once

#include "core/fabric/path_rules.h"

namespace mapperd {

namespace v1 {
class PathRules;
}

void ToProto(const KnownRules& known, v1::PathRules* message);
// Safe on any message. Rules that no SM could have are returned as unknown.
KnownRules FromProto(const v1::PathRules& message);

}  // namespace mapperd
