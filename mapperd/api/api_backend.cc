#include "mapperd/api/api_backend.h"

#include "common/rpc/api_messages.h"
#include "fmt/core.h"
#include "proto/api.pb.h"

namespace mapperd {
namespace {

template <typename Response>
auto Ask(Agent& agent, ForwardedRequest::Kind kind, const google::protobuf::Message& request)
    -> absl::StatusOr<decltype(FromProto(Response()))> {
  const absl::StatusOr<std::string> bytes = agent.Ask({0, kind, request.SerializeAsString()});
  if (!bytes.ok()) return bytes.status();
  Response response;
  if (!response.ParseFromString(*bytes)) return absl::DataLossError("the answer cannot be read");
  return FromProto(response);
}

template <typename T>
absl::StatusOr<std::string> BytesOf(const absl::StatusOr<T>& result) {
  if (!result.ok()) return result.status();
  return ToProto(*result).SerializeAsString();
}

}  // namespace

absl::Status ApiBackend::NeedsCandidate(std::string_view what) const {
  const std::string coordinator = registry_.Read().coordinator;
  const std::string& first = settings_.candidates.front();
  return absl::PermissionDeniedError(
      fmt::format("this node is an agent, which {}: do that on a candidate, such as {}", what,
                  coordinator.empty() ? first.substr(0, first.rfind(':')) : coordinator));
}

absl::StatusOr<ChangeOutcome> ApiBackend::Apply(const AdminChange& change) {
  if (!coordinator_) return NeedsCandidate("may change nothing");
  if (registry_.Read().leading) return coordinator_->Apply(change);
  return Ask<v1::ApplyResponse>(agent_, ForwardedRequest::Kind::kApply, ToProto(change));
}

absl::StatusOr<std::vector<EpochRecord>> ApiBackend::History(std::size_t most) {
  if (history_) return history_->History(most);
  v1::GetHistoryRequest request;
  request.set_most(most);
  return Ask<v1::GetHistoryResponse>(agent_, ForwardedRequest::Kind::kHistory, request);
}

absl::StatusOr<Map> ApiBackend::MapAt(Epoch epoch) {
  if (!history_) return NeedsCandidate("keeps only the active map");
  return history_->MapAt(epoch);
}

absl::StatusOr<std::vector<NodeStatus>> ApiBackend::Nodes() {
  if (registry_.Read().leading) return agent_.Nodes(*coordinator_->Latest());
  return Ask<v1::GetNodesResponse>(agent_, ForwardedRequest::Kind::kNodes, v1::GetNodesRequest());
}

absl::StatusOr<std::string> ApiBackend::Serve(const ForwardedRequest& errand) {
  v1::GetHistoryRequest history;
  v1::ApplyRequest apply;
  if (errand.kind == ForwardedRequest::Kind::kNodes) {
    return ToProto(agent_.Nodes(*coordinator_->Latest())).SerializeAsString();
  }
  if (errand.kind == ForwardedRequest::Kind::kHistory && history.ParseFromString(errand.request)) {
    return BytesOf(history_->History(std::min(history.most(), kMostRecords)));
  }
  if (errand.kind != ForwardedRequest::Kind::kApply || !apply.ParseFromString(errand.request)) {
    return absl::InvalidArgumentError("the request cannot be read");
  }
  const absl::StatusOr<AdminChange> change = FromProto(apply);
  if (!change.ok()) return change.status();
  return BytesOf(coordinator_->Apply(*change));
}

}  // namespace mapperd
