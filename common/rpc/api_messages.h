// Converts between the plain types and the messages of proto/api.proto.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/admin_change.h"
#include "core/fabric/daemon_status.h"
#include "core/fabric/map.h"
#include "proto/api.pb.h"

namespace mapperd {

inline constexpr std::uint32_t kMaxHistoryRecords = 1000;  // In one GetHistory response.
inline constexpr std::size_t kMaxHealthEntries = 10000;  // In each list of one GetHealth response.

// A status response is built in two steps: the fields that come from the map, which can be cached
// for an epoch, and then the fields that come from the daemon.
v1::GetStatusResponse StatusOf(const Map& map);
void AddDaemonStatus(const DaemonStatus& daemon, v1::GetStatusResponse& status);

// True if the switches hold exactly the epoch `active`: neither provisional routes, nor a later
// epoch that is committed but not yet active.
inline bool IsInstalled(const DaemonStatus& daemon, Epoch active) {
  return daemon.installed && !daemon.provisional && daemon.committed == active && active != Epoch{};
}

// The serialized messages of GetMap and of GetTopology. Each is far below gRPC's limit of 4 MB.
std::vector<std::string> MapChunks(const Map& map);
std::vector<std::string> TopologyParts(const Map& map);

v1::Problem ToProto(const Problem& problem);
// The message comes from `message`, and the rest from `details`. An unknown kind becomes kOther, an
// unknown severity becomes kWarning, and subjects of unknown types are left out.
Problem FromProto(const std::string& message, const v1::Problem& details);
// Reads the fields `problems` and `problem_details` of a status or a commit notice. An older daemon
// sends only the messages, and its problems get the kind kOther.
std::vector<Problem> ProblemsOf(const auto& proto) {
  std::vector<Problem> problems;
  problems.reserve(proto.problems_size());
  for (int i = 0; i < proto.problems_size(); ++i) {
    problems.push_back(i < proto.problem_details_size()
                           ? FromProto(proto.problems(i), proto.problem_details(i))
                           : Problem(ProblemKind::kOther, proto.problems(i)));
  }
  return problems;
}

v1::ApplyRequest ToProto(const AdminChange& change);
absl::StatusOr<AdminChange> FromProto(const v1::ApplyRequest& request);
v1::ApplyResponse ToProto(const ChangeOutcome& outcome);
ChangeOutcome FromProto(const v1::ApplyResponse& response);
v1::GetHistoryResponse ToProto(const std::vector<EpochRecord>& records);
std::vector<EpochRecord> FromProto(const v1::GetHistoryResponse& response);
v1::GetNodesResponse ToProto(const std::vector<NodeStatus>& nodes);
std::vector<NodeStatus> FromProto(const v1::GetNodesResponse& response);
// If a list has more than kMaxHealthEntries entries, only the worst are kept, in their original
// order.
v1::GetHealthResponse ToProto(const Health& health);
Health FromProto(const v1::GetHealthResponse& response);

}  // namespace mapperd
