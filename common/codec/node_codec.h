// Encodes the nodes, ports and host reports that differ between two maps.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/codec/envelope.h"
#include "core/fabric/fabric.h"
#include "proto/map.pb.h"

namespace mapperd::codec {

struct NodeChanges {
  std::vector<Guid> changed;  // Ascending. Includes new nodes.
  std::vector<Guid> removed;  // Ascending.
  std::size_t report_messages = 0;
  std::vector<AgentReport> new_reports;  // Reports in which more than the incarnation changed.
};

inline std::int64_t ToMs(Time time) { return time.time_since_epoch().count(); }
inline Time FromMs(std::int64_t ms) { return Time{std::chrono::milliseconds{ms}}; }
// Whether `time` is within about 8,000 years of 1970, so that it can be printed, and subtracted
// without overflow.
bool IsPlausible(Time time);

void ToProto(PortId port, v1::PortId* message);
PortId FromProto(const v1::PortId& message);

// Appends a message for each changed node, then one for each changed report.
NodeChanges EncodeNodes(const Fabric& from, const Fabric& to, std::string& body);

// Reads `count` messages, and lists their nodes in `changes.changed`. The result can be passed
// to Fabric's constructor, but its cables have not been checked.
absl::StatusOr<std::vector<Node>> DecodeNodes(const Fabric& from, std::size_t count,
                                              MessageReader& reader, NodeChanges& changes);

// Reads `count` report messages into `nodes`, which are the result of DecodeNodes().
absl::Status DecodeReports(const Fabric& from, std::size_t count, MessageReader& reader,
                           std::span<Node> nodes);

// Checks that `to` is valid, assuming that `from` is. Looks only at the changed nodes and their
// neighbours.
absl::Status CheckNodes(const Fabric& from, const Fabric& to, const NodeChanges& changes);

}  // namespace mapperd::codec
