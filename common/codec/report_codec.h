// Converts a host's report to and from its protobuf message.
#pragma once

#include "absl/status/statusor.h"
#include "core/fabric/host_report.h"

namespace mapperd {

namespace v1 {
class HostReport;
}

void ToProto(const HostReport& report, v1::HostReport* message);
// Safe on any message. Refuses a report that exceeds the limits in docs/formats.md. The result is
// sorted, and can be stored in a map.
absl::StatusOr<HostReport> FromProto(const v1::HostReport& message);

// Cuts a host's own report down, so that it passes through ToProto() and FromProto() unchanged.
// Interfaces on the fabric are dropped only after all other interfaces.
HostReport Trimmed(HostReport report);

}  // namespace mapperd
