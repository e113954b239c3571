#include "mapperd/store/etcd_client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/security/credentials.h>

#include <atomic>
#include <list>

#include "absl/strings/match.h"
#include "common/base/mutex.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "fmt/format.h"
#include "proto/etcd.pb.h"

namespace mapperd::etcd {
namespace {

using namespace std::chrono_literals;
using Message = google::protobuf::MessageLite;

constexpr auto kTimeout = 1s;
// A healthy member answers in a few milliseconds, plus about 50 ms for each MiB.
constexpr auto kHedgeDelay = 40ms;
constexpr auto kAllowancePerKiB = 200us;
// The delay once every member has been asked. Requests are still repeated then, because etcd never
// answers a request that it accepted while its own leader was dead.
constexpr auto kRetryDelay = 100ms;
constexpr int kMaxResponseBytes = 64 << 20;

// gRPC would read a time_point as one of the wall clock, which may be set at any moment.
gpr_timespec ForGrpc(Clock::time_point time) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_nanos((time - Clock::now()) / 1ns, GPR_TIMESPAN));
}

std::shared_ptr<grpc::Channel> Dial(const std::string& member, const Credential::Tls& tls) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxResponseBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 2000);  // Really the connect timeout.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);       // etcd rejects pings under 5 s apart.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 3000);
  return grpc::CreateCustomChannel(
      "dns:///" + member, grpc::SslCredentials({tls.etcd_authorities, tls.key, tls.certificate}),
      arguments);
}

template <typename Request>
void SetRange(const Range& range, Request* request) {
  request->set_key(range.key);
  request->set_range_end(range.end);
}

void ToWire(const RequestOp& operation, wire::RequestOp* message) {
  if (const auto* get = std::get_if<Get>(&operation)) {
    SetRange(get->range, message->mutable_request_range());
    message->mutable_request_range()->set_limit(get->limit);
  } else if (const auto* put = std::get_if<Put>(&operation)) {
    message->mutable_request_put()->set_key(put->key);
    message->mutable_request_put()->set_value(put->value);
    message->mutable_request_put()->set_lease(Raw(put->lease));
  } else {
    SetRange(std::get<Delete>(operation).range, message->mutable_request_delete_range());
  }
}

void ToWire(const Compare& compare, wire::Compare* message) {
  message->set_target(wire::Compare::MOD);
  if (const auto* exact = std::get_if<ModRevisionIs>(&compare)) {
    message->set_key(exact->key);
    message->set_mod_revision(exact->revision);
  } else if (const auto* unchanged = std::get_if<UnchangedSince>(&compare)) {
    SetRange(unchanged->range, message);
    message->set_result(wire::Compare::LESS);
    message->set_mod_revision(unchanged->revision + 1);
  } else {
    message->set_target(wire::Compare::VALUE);
    message->set_key(std::get<ValueIs>(compare).key);
    message->set_value(std::get<ValueIs>(compare).value);
  }
}

bool IsFull(const grpc::Status& status) {
  return absl::StrContains(status.error_message(), "database space exceeded");
}

// Whether every other member would give the same answer, so that failing over is pointless.
bool IsFinal(const grpc::Status& status) {
  const grpc::StatusCode code = status.error_code();
  return code == grpc::OK || code == grpc::INVALID_ARGUMENT || code == grpc::NOT_FOUND ||
         code == grpc::OUT_OF_RANGE || code == grpc::PERMISSION_DENIED || IsFull(status);
}

absl::Status FromGrpc(const grpc::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (IsFull(status)) {
    return absl::ResourceExhaustedError(
        "etcd is full: raise quota-backend-bytes on every member, or run `etcdctl compact` and "
        "`etcdctl defrag`; then run `etcdctl alarm disarm`");
  }
  return {static_cast<absl::StatusCode>(status.error_code()),
          "etcd refuses a request: " + Printable(status.error_message())};
}

using Channels = std::vector<std::shared_ptr<grpc::Channel>>;

// One request, sent to one member after another until a member gives a final answer.
class HedgedCall {
 public:
  struct Attempt {
    std::size_t member = 0;
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
    grpc::ByteBuffer response;
    grpc::Status status;
  };

  HedgedCall(std::string method, const Message& request, Clock::time_point deadline)
      : method_(std::move(method)), deadline_(deadline) {
    const grpc::Slice bytes(request.SerializeAsString());
    request_ = grpc::ByteBuffer(&bytes, 1);
  }
  ~HedgedCall() {
    for (void* tag = nullptr; pending_ > 0; --pending_) {
      bool ok = false;
      queue_.Next(&tag, &ok);
    }
  }

  // Asks the members in turn, starting at `first`. Returns the first attempt with a final answer,
  // or null at the deadline. Each member's latest error goes into `errors`.
  Attempt* Run(const Channels& channels, std::size_t first, Clock::duration allowance,
               std::vector<std::string>& errors) {
    for (std::size_t asked = 0; Clock::now() < deadline_;) {
      const std::size_t member = (first + asked++) % channels.size();
      Start(member, channels[member]);
      const auto delay = asked < channels.size() ? kHedgeDelay : kRetryDelay;
      const Clock::time_point until = std::min(deadline_, Clock::now() + allowance + delay);
      while (Attempt* ended = Await(until)) {
        if (IsFinal(ended->status)) return ended;
        if (ended->status.error_code() != grpc::DEADLINE_EXCEEDED) {
          errors[ended->member] = Printable(ended->status.error_message());
        }
        // After a failure the next member is asked at once, but a new round always waits.
        if (ended->member == member && asked % channels.size() != 0) break;
      }
    }
    return nullptr;
  }

  // Cancels the pending attempts, and returns whether all of them have ended. An attempt that is
  // half sent to a dead member ends only with its connection, which can take seconds.
  bool Cancel() {
    if (pending_ == 0) return true;
    for (Attempt& attempt : attempts_) attempt.context.TryCancel();
    while (pending_ > 0 && Await(Clock::now()) != nullptr) {
    }
    return pending_ == 0;
  }

 private:
  void Start(std::size_t member, const std::shared_ptr<grpc::Channel>& channel) {
    Attempt& attempt = attempts_.emplace_back();
    attempt.member = member;
    attempt.context.set_deadline(ForGrpc(deadline_));
    // With this, a member that has no leader returns an error instead of staying silent.
    attempt.context.AddMetadata("hasleader", "true");
    attempt.reader =
        grpc::GenericStub(channel).PrepareUnaryCall(&attempt.context, method_, request_, &queue_);
    attempt.reader->StartCall();
    attempt.reader->Finish(&attempt.response, &attempt.status, &attempt);
    ++pending_;
  }

  // Returns the next attempt to end, or null at `until`.
  Attempt* Await(Clock::time_point until) {
    void* tag = nullptr;
    bool ok = false;
    if (queue_.AsyncNext(&tag, &ok, ForGrpc(until)) != grpc::CompletionQueue::GOT_EVENT) return {};
    --pending_;
    return static_cast<Attempt*>(tag);
  }

  const std::string method_;
  const Clock::time_point deadline_;
  grpc::ByteBuffer request_;
  grpc::CompletionQueue queue_;
  std::list<Attempt> attempts_;
  int pending_ = 0;
};

class GrpcClient final : public Client {
 public:
  GrpcClient(std::vector<std::string> members, TlsSource tls)
      : members_(std::move(members)), tls_(std::move(tls)) {}

  absl::StatusOr<TxnResponse> Txn(const TxnRequest& txn, Clock::time_point deadline) override {
    wire::TxnRequest request;
    for (const Compare& each : txn.compare) ToWire(each, request.add_compare());
    for (const RequestOp& each : txn.success) ToWire(each, request.add_success());
    for (const RequestOp& each : txn.failure) ToWire(each, request.add_failure());
    wire::TxnResponse response;
    RETURN_IF_ERROR(Call("KV/Txn", request, response, deadline, txn.response_bytes));
    const auto& operations = response.succeeded() ? request.success() : request.failure();
    if (response.responses_size() != operations.size()) {
      return absl::InternalError("etcd's answer does not fit the request");
    }
    TxnResponse result{response.succeeded(), response.header().revision()};
    for (wire::ResponseOp& operation : *response.mutable_responses()) {
      std::vector<KeyValue>& found = result.responses.emplace_back();
      for (wire::KeyValue& kv : *operation.mutable_response_range()->mutable_kvs()) {
        found.push_back(
            {kv.key(), std::move(*kv.mutable_value()), kv.mod_revision(), LeaseId{kv.lease()}});
      }
    }
    return result;
  }

  absl::Status Compact(Revision revision) override {
    wire::CompactionRequest request;
    request.set_revision(revision);
    wire::CompactionResponse response;
    absl::Status status = Call("KV/Compact", request, response);
    // OutOfRange means that etcd has already been compacted further.
    return absl::IsOutOfRange(status) ? absl::OkStatus() : status;
  }

  absl::StatusOr<LeaseId> LeaseGrant(std::chrono::seconds ttl) override {
    wire::LeaseGrantRequest request;
    request.set_ttl(ttl.count());
    wire::LeaseGrantResponse response;
    RETURN_IF_ERROR(Call("Lease/LeaseGrant", request, response));
    return LeaseId{response.id()};
  }

  // The method is a stream, but one message each way is the same on the wire as a unary call.
  absl::StatusOr<bool> LeaseKeepAlive(LeaseId lease, Clock::time_point deadline) override {
    wire::LeaseKeepAliveRequest request;
    request.set_id(Raw(lease));
    wire::LeaseKeepAliveResponse response;
    RETURN_IF_ERROR(Call("Lease/LeaseKeepAlive", request, response, deadline));
    return response.ttl() > 0;
  }

  absl::Status LeaseRevoke(LeaseId lease) override {
    wire::LeaseRevokeRequest request;
    request.set_id(Raw(lease));
    wire::LeaseRevokeResponse response;
    return Call("Lease/LeaseRevoke", request, response);
  }

 private:
  // Each member has a channel of its own, since a member's certificate names only that member.
  Channels CurrentChannels() {
    const MutexLock lock(mutex_);
    if (auto current = tls_(); current != tls_in_use_) {
      tls_in_use_ = std::move(current);
      channels_.clear();
      for (const std::string& member : members_) {
        channels_.push_back(Dial(member, *tls_in_use_));
        channels_.back()->GetState(/*try_to_connect=*/true);  // Ready for the first failover.
      }
    }
    return channels_;
  }

  absl::Status Call(std::string_view method, const Message& request, Message& response,
                    Clock::time_point deadline = kNever, std::size_t response_bytes = 0) {
    const Clock::duration allowance =
        kAllowancePerKiB * static_cast<int>((request.ByteSizeLong() + response_bytes) >> 10);
    auto call =
        std::make_unique<HedgedCall>(fmt::format("/etcdserverpb.{}", method), request,
                                     std::min(deadline, Clock::now() + kTimeout + allowance));
    std::vector<std::string> errors(members_.size(), "no answer");
    absl::Status status;
    if (auto* answered = call->Run(CurrentChannels(), last_to_answer_, allowance, errors)) {
      last_to_answer_ = answered->member;
      status = FromGrpc(answered->status.ok() ? grpc::SerializationTraits<Message>::Deserialize(
                                                    &answered->response, &response)
                                              : answered->status);
    } else {
      for (std::size_t i = 0; i < members_.size(); ++i) errors[i].insert(0, members_[i] + ": ");
      status = absl::UnavailableError(
          fmt::format("etcd has no quorum, cannot be reached, or refuses our credential ({})",
                      fmt::join(errors, "; ")));
    }
    const MutexLock lock(mutex_);
    cancelled_.push_back(std::move(call));
    std::erase_if(cancelled_, [](const auto& each) { return each->Cancel(); });
    return status;
  }

  const std::vector<std::string> members_;
  const TlsSource tls_;
  std::atomic<std::size_t> last_to_answer_ = 0;
  Mutex mutex_;
  std::shared_ptr<const Credential::Tls> tls_in_use_ ABSL_GUARDED_BY(mutex_);
  Channels channels_ ABSL_GUARDED_BY(mutex_);
  // Calls that still have an attempt pending. Destroying one would wait for that attempt.
  std::vector<std::unique_ptr<HedgedCall>> cancelled_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

Range PrefixRange(const std::string& prefix) {
  Range range{prefix, prefix};
  ++range.end.back();
  return range;
}

std::unique_ptr<Client> Client::Connect(std::vector<std::string> members, const Keyring& keyring) {
  return Connect(std::move(members), [&keyring] {
    const std::shared_ptr<const Credential> credential = keyring.current();
    return std::shared_ptr<const Credential::Tls>(credential, &credential->tls());
  });
}

std::unique_ptr<Client> Client::Connect(std::vector<std::string> members, TlsSource tls) {
  return std::make_unique<GrpcClient>(std::move(members), std::move(tls));
}

}  // namespace mapperd::etcd
