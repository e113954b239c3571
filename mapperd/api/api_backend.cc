#include "mapperd/api/api_backend.h"

#include "common/rpc/api_messages.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "proto/api.pb.h"

namespace mapperd {
namespace {

using enum ForwardedRequest::Kind;

template <typename Response>
auto Ask(requests::RequestRouter& router, ForwardedRequest::Kind kind,
         const google::protobuf::Message& request)
    -> absl::StatusOr<decltype(FromProto(Response()))> {
  ASSIGN_OR_RETURN(const std::string bytes,
                   router.Ask({.kind = kind, .request = request.SerializeAsString()}));
  Response response;
  if (!response.ParseFromString(bytes)) return absl::DataLossError("the answer cannot be read");
  return FromProto(response);
}

template <typename T>
absl::StatusOr<std::string> Serialize(const absl::StatusOr<T>& result) {
  if (!result.ok()) return result.status();
  return ToProto(*result).SerializeAsString();
}

}  // namespace

absl::Status ApiBackend::NeedsCandidate(std::string_view limitation) const {
  const std::string coordinator = parts_.registry.Read().coordinator;
  const std::string& first = parts_.settings.candidates.front();
  return absl::PermissionDeniedError(
      fmt::format("this node is an agent, which {}: do that on a candidate, such as {}", limitation,
                  coordinator.empty() ? first.substr(0, first.rfind(':')) : coordinator));
}

absl::StatusOr<ChangeOutcome> ApiBackend::Apply(const AdminChange& change) {
  if (!parts_.coordinator) return NeedsCandidate("may change nothing");
  return Ask<v1::ApplyResponse>(parts_.router, kApply, ToProto(change));
}

absl::StatusOr<std::vector<EpochRecord>> ApiBackend::History(std::size_t max_records) {
  v1::GetHistoryRequest request;
  request.set_most(max_records);
  return Ask<v1::GetHistoryResponse>(parts_.router, kHistory, request);
}

absl::StatusOr<Map> ApiBackend::MapAt(Epoch epoch) {
  if (!parts_.store) return NeedsCandidate("keeps only the active map");
  return parts_.store->MapAt(epoch);
}

absl::StatusOr<std::vector<NodeStatus>> ApiBackend::Nodes() {
  return Ask<v1::GetNodesResponse>(parts_.router, kNodes, v1::GetNodesRequest());
}

absl::StatusOr<std::string> ApiBackend::Answer(const ForwardedRequest& request) const {
  if (request.kind == kNodes) {
    return ToProto(parts_.agent.Nodes(*parts_.coordinator->Latest())).SerializeAsString();
  }
  if (v1::GetHistoryRequest history;
      request.kind == kHistory && history.ParseFromString(request.request)) {
    return Serialize(parts_.store->History(std::min(history.most(), kMaxHistoryRecords)));
  }
  if (v1::ApplyRequest apply; request.kind == kApply && apply.ParseFromString(request.request)) {
    ASSIGN_OR_RETURN(const AdminChange change, FromProto(apply));
    return Serialize(parts_.coordinator->Apply(change));
  }
  return absl::InvalidArgumentError("the request cannot be read");
}

}  // namespace mapperd
