#include "common/rpc/api_client.h"

#include <grpcpp/create_channel_posix.h>
#include <grpcpp/grpcpp.h>

#include "common/base/listener.h"
#include "common/base/run_dir.h"
#include "common/codec/codec.h"
#include "common/rpc/api_messages.h"
#include "common/rpc/rpc_server.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "proto/api.grpc.pb.h"

namespace mapperd {
namespace {

absl::Status ExplainDial(const absl::Status& error, ApiClient::Role role) {
  const std::string cause(error.message());
  if (!absl::IsPermissionDenied(error)) {
    return absl::UnavailableError(fmt::format(
        "no mapperd is running here ({}). Start it, or set MAPPERD_RUN_DIR to its run_dir{}", cause,
        role == ApiClient::Role::kAdmin ? "" : ", or read a dump or a saved map with --file"));
  }
  return absl::PermissionDeniedError(fmt::format(
      "{}. {}", cause,
      role == ApiClient::Role::kAdmin
          ? "Only root, the daemon's user and members of its admin_group may make changes: use sudo"
          : "Ask an admin to let every user enter that folder"));
}

bool IsRefusal(const grpc::ClientContext& context) {
  return context.GetServerTrailingMetadata().contains(kRefusalKey);
}

absl::Status Explain(const grpc::Status& status, const grpc::ClientContext& context) {
  absl::Status error(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  if (IsRefusal(context)) return error;
  if (absl::IsDeadlineExceeded(error)) {
    return absl::DeadlineExceededError(
        "mapperd did not answer in time: see its log, and whether it is stopped");
  }
  if (!absl::IsUnavailable(error) && !absl::IsCancelled(error)) return error;
  return absl::UnavailableError(
      "mapperd closed the connection: it is stopping, or has too many clients");
}

}  // namespace

struct ApiClient::Connection {
  std::unique_ptr<grpc::ClientContext> NewContext() const {
    auto context = std::make_unique<grpc::ClientContext>();
    context->set_deadline(deadline);
    return context;
  }

  // Calls a unary method of the Mapper service.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Ask(grpc::Status (v1::Mapper::Stub::*method)(grpc::ClientContext*,
                                                                        const Request&, Response*),
                               const Request& request = {}) const {
    Response response;
    const auto context = NewContext();
    const grpc::Status status = ((*mapper).*method)(context.get(), request, &response);
    if (!status.ok()) return Explain(status, *context);
    return response;
  }

  Deadline deadline;
  std::unique_ptr<v1::Mapper::Stub> mapper;
  std::unique_ptr<v1::Admin::Stub> admin;
};

absl::StatusOr<ApiClient> ApiClient::Connect(const std::filesystem::path& run_dir, Role role,
                                             Deadline deadline) {
  // We connect ourselves, since gRPC hides why a connection fails, and parses the path as a URI.
  auto socket = Dial(run_dir / (role == Role::kWatcher ? kApiSocket : kAdminSocket));
  if (!socket.ok() && role == Role::kReader) socket = Dial(run_dir / kApiSocket);
  if (!socket.ok()) return ExplainDial(socket.status(), role);
  const auto channel = grpc::CreateInsecureChannelFromFd("mapperd", socket->Release());
  return ApiClient(std::make_shared<Connection>(deadline, v1::Mapper::NewStub(channel),
                                                v1::Admin::NewStub(channel)));
}

absl::StatusOr<v1::GetStatusResponse> ApiClient::GetStatus() const {
  return connection_->Ask(&v1::Mapper::Stub::GetStatus);
}

absl::StatusOr<Map> ApiClient::GetMap(Epoch epoch) const {
  v1::GetMapRequest request;
  request.set_epoch(Raw(epoch));
  const auto context = connection_->NewContext();
  const auto reader = connection_->mapper->GetMap(&*context, request);
  std::string bytes;
  for (v1::MapChunk chunk; reader->Read(&chunk);) bytes += chunk.data();
  if (const auto status = reader->Finish(); !status.ok()) return Explain(status, *context);
  return DecodeMap(bytes);
}

absl::StatusOr<std::vector<EpochRecord>> ApiClient::GetHistory(std::uint32_t max_records) const {
  v1::GetHistoryRequest request;
  request.set_most(max_records);
  ASSIGN_OR_RETURN(const auto response, connection_->Ask(&v1::Mapper::Stub::GetHistory, request));
  return FromProto(response);
}

absl::StatusOr<std::vector<NodeStatus>> ApiClient::GetNodes() const {
  ASSIGN_OR_RETURN(const auto response, connection_->Ask(&v1::Mapper::Stub::GetNodes));
  return FromProto(response);
}

absl::StatusOr<Health> ApiClient::GetHealth() const {
  ASSIGN_OR_RETURN(const auto response, connection_->Ask(&v1::Mapper::Stub::GetHealth));
  return FromProto(response);
}

absl::StatusOr<ChangeOutcome> ApiClient::Apply(const AdminChange& change) const {
  v1::ApplyResponse response;
  const auto context = connection_->NewContext();
  const auto status = connection_->admin->Apply(&*context, ToProto(change), &response);
  if (status.ok()) return FromProto(response);
  absl::Status error = Explain(status, *context);
  if (IsRefusal(*context) || change.dry_run) return error;
  return absl::Status(error.code(), std::string(error.message()) +
                                        ". The change may still happen: see `mapctl history`");
}

absl::Status ApiClient::Watch(const std::function<bool(const WatchEvent&)>& on_event) const {
  const auto context = connection_->NewContext();
  const auto reader = connection_->mapper->Watch(&*context, {});
  bool wanted = true;
  for (v1::WatchEvent event; wanted && reader->Read(&event);) {
    wanted = on_event({FromProto(event.record()), event.installed()});
  }
  if (wanted) return Explain(reader->Finish(), *context);
  context->TryCancel();
  reader->Finish();
  return absl::OkStatus();
}

}  // namespace mapperd
