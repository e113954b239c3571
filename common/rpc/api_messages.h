// Between the plain types and the messages of proto/api.proto.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/admin_change.h"
#include "core/fabric/daemon_status.h"
#include "core/fabric/map.h"

namespace mapperd {

namespace v1 {
class ApplyRequest;
class ApplyResponse;
class GetHealthResponse;
class GetHistoryResponse;
class GetNodesResponse;
class GetStatusResponse;
}  // namespace v1

inline constexpr std::uint32_t kMostRecords = 1000;  // In one answer.
inline constexpr std::size_t kMostOfHealth = 10000;  // In each list of one answer.

// A status is the part that the map gives, with the daemon's condition added.
v1::GetStatusResponse StatusOf(const Map& map);
void AddCondition(const DaemonStatus& condition, v1::GetStatusResponse& status);

// Whether the switches hold `active`, and not a later epoch on its way to becoming active.
inline bool IsInstalled(const DaemonStatus& condition, Epoch active) {
  return condition.installed && !condition.provisional && condition.committed == active &&
         active != Epoch{};
}

// The serialized messages of GetMap and of GetTopology. Each is far below gRPC's limit of 4 MB.
std::vector<std::string> MapChunks(const Map& map);
std::vector<std::string> TopologyParts(const Map& map);

v1::ApplyRequest ToProto(const AdminChange& change);
absl::StatusOr<AdminChange> FromProto(const v1::ApplyRequest& request);
v1::ApplyResponse ToProto(const ChangeOutcome& outcome);
ChangeOutcome FromProto(const v1::ApplyResponse& response);
v1::GetHistoryResponse ToProto(const std::vector<EpochRecord>& records);
std::vector<EpochRecord> FromProto(const v1::GetHistoryResponse& response);
v1::GetNodesResponse ToProto(const std::vector<NodeStatus>& nodes);
std::vector<NodeStatus> FromProto(const v1::GetNodesResponse& response);
// Of a list that is too long, the worst stay, in their order.
v1::GetHealthResponse ToProto(const Health& health);
Health FromProto(const v1::GetHealthResponse& response);

}  // namespace mapperd
