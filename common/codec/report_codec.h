// Converts to and from protobuf messages what a node reports for the map: a host's report, and the
// SM's rules for path records.
#pragma once

#include "absl/status/statusor.h"
#include "core/fabric/host_report.h"
#include "core/fabric/path_rules.h"

namespace mapperd {

namespace v1 {
class HostReport;
class PathRules;
}  // namespace v1

void ToProto(const HostReport& report, v1::HostReport* message);
// Safe on any message. Refuses a report that exceeds the limits in docs/formats.md. The result is
// sorted, and can be stored in a map.
absl::StatusOr<HostReport> FromProto(const v1::HostReport& message);

// Cuts a host's own report down, so that it passes through ToProto() and FromProto() unchanged.
// Interfaces on the fabric are dropped only after all other interfaces.
HostReport Trimmed(HostReport report);

void ToProto(const OptionalPathRules& known, v1::PathRules* message);
// Safe on any message. Rules that no SM could have are returned as unknown.
OptionalPathRules FromProto(const v1::PathRules& message);

}  // namespace mapperd
