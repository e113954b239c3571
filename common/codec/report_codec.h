// A host's report as a message.
#pragma once

#include "absl/status/statusor.h"
#include "core/fabric/host_report.h"

namespace mapperd {

namespace v1 {
class HostReport;
}

void ToProto(const HostReport& report, v1::HostReport* message);
// Accepts any message, and refuses one past the limits of docs/formats.md. What it returns is in
// order, and can be stored in a map.
absl::StatusOr<HostReport> FromProto(const v1::HostReport& message);

// What FromProto() accepts, unchanged, of a host's own report. IPoIB interfaces are the last to go.
HostReport Trimmed(HostReport report);

}  // namespace mapperd
