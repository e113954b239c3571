#include "mapperd/store/etcd_client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/security/credentials.h>

#include <atomic>
#include <list>
#include <mutex>

#include "absl/strings/match.h"
#include "core/fabric/fabric.h"
#include "core/util/printable.h"
#include "fmt/format.h"
#include "proto/etcd.pb.h"

namespace mapperd::etcd {
namespace {

using namespace std::chrono_literals;
using Message = google::protobuf::MessageLite;

constexpr auto kPatience = 1s;
// A healthy member answers in a few milliseconds, and in 50 more for each MiB.
constexpr auto kSecondOpinionAfter = 40ms;
constexpr auto kAllowancePerKiB = 200us;
// Once all have been asked. What etcd took in while it had a dead leader is never answered.
constexpr auto kAskAgainAfter = 100ms;
constexpr int kMaxAnswerBytes = 64 << 20;

// gRPC would take a time_point for one of the wall clock, which may be set at any moment.
gpr_timespec ForGrpc(Clock::time_point time) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_nanos((time - Clock::now()) / 1ns, GPR_TIMESPAN));
}

std::shared_ptr<grpc::Channel> Dial(const std::string& member, const Credential::Tls& tls) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxAnswerBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 2000);  // In truth, the time to connect.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);  // etcd hangs up on pings under 5 s apart.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 3000);
  return grpc::CreateCustomChannel(
      "dns:///" + member, grpc::SslCredentials({tls.etcd_authorities, tls.key, tls.certificate}),
      arguments);
}

template <typename Request>
void SetRange(const Range& range, Request* request) {
  request->set_key(range.key);
  request->set_end(range.end);
}

void ToWire(const Operation& operation, wire::Operation* message) {
  if (const auto* get = std::get_if<Get>(&operation)) {
    SetRange(get->range, message->mutable_get());
    message->mutable_get()->set_limit(get->limit);
  } else if (const auto* put = std::get_if<Put>(&operation)) {
    message->mutable_put()->set_key(put->key);
    message->mutable_put()->set_value(put->value);
    message->mutable_put()->set_lease(Raw(put->lease));
  } else {
    SetRange(std::get<Delete>(operation).range, message->mutable_remove());
  }
}

void ToWire(const Condition& condition, wire::Condition* message) {
  message->set_subject(wire::Condition::WRITTEN_AT);
  if (const auto* written = std::get_if<WrittenAt>(&condition)) {
    message->set_key(written->key);
    message->set_written_at(written->revision);
  } else if (const auto* unchanged = std::get_if<UnchangedSince>(&condition)) {
    SetRange(unchanged->range, message);
    message->set_relation(wire::Condition::LESS);
    message->set_written_at(unchanged->revision + 1);
  } else {
    message->set_subject(wire::Condition::VALUE);
    message->set_key(std::get<HasValue>(condition).key);
    message->set_value(std::get<HasValue>(condition).value);
  }
}

bool IsFull(const grpc::Status& status) {
  return absl::StrContains(status.error_message(), "database space exceeded");
}

// Whether any other member would say the same.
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

// One request, on its way to one or more members.
class Inquiry {
 public:
  struct Attempt {
    std::size_t member = 0;
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
    grpc::ByteBuffer answer;
    grpc::Status status;
  };

  Inquiry(std::string method, const Message& request, Clock::time_point deadline)
      : method_(std::move(method)), deadline_(deadline) {
    const grpc::Slice bytes(request.SerializeAsString());
    request_ = grpc::ByteBuffer(&bytes, 1);
  }
  ~Inquiry() {
    for (void* tag = nullptr; pending_ > 0; --pending_) {
      bool ok = false;
      queue_.Next(&tag, &ok);
    }
  }

  Clock::time_point deadline() const { return deadline_; }

  void Ask(std::size_t member, const std::shared_ptr<grpc::Channel>& channel) {
    Attempt& attempt = attempts_.emplace_back();
    attempt.member = member;
    attempt.context.set_deadline(ForGrpc(deadline_));
    attempt.context.AddMetadata("hasleader", "true");  // Else one without a leader says nothing.
    attempt.reader =
        grpc::GenericStub(channel).PrepareUnaryCall(&attempt.context, method_, request_, &queue_);
    attempt.reader->StartCall();
    attempt.reader->Finish(&attempt.answer, &attempt.status, &attempt);
    ++pending_;
  }

  // Calls off the attempts that are still out, and says whether all have ended. One that is half
  // sent to a dead member ends only with its connection, which can take seconds.
  bool Abandon() {
    if (pending_ == 0) return true;
    for (Attempt& attempt : attempts_) attempt.context.TryCancel();
    while (pending_ > 0 && Await(Clock::now()) != nullptr) {
    }
    return pending_ == 0;
  }

  // The next attempt to end, or null at `until`.
  Attempt* Await(Clock::time_point until) {
    void* tag = nullptr;
    bool ok = false;
    if (queue_.AsyncNext(&tag, &ok, ForGrpc(until)) != grpc::CompletionQueue::GOT_EVENT) return {};
    --pending_;
    return static_cast<Attempt*>(tag);
  }

 private:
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

  absl::StatusOr<Outcome> Run(const Transaction& transaction, Clock::time_point deadline) override {
    wire::Transaction request;
    for (const Condition& each : transaction.conditions) ToWire(each, request.add_conditions());
    for (const Operation& each : transaction.then) ToWire(each, request.add_then());
    for (const Operation& each : transaction.otherwise) ToWire(each, request.add_otherwise());
    wire::Outcome answer;
    absl::Status ran = Call("KV/Txn", request, answer, deadline, transaction.answer_bytes);
    if (!ran.ok()) return ran;
    if (answer.results_size() != (answer.held() ? request.then() : request.otherwise()).size()) {
      return absl::InternalError("etcd's answer does not fit the request");
    }
    Outcome outcome{answer.held(), answer.header().revision()};
    for (wire::Outcome::Result& result : *answer.mutable_results()) {
      std::vector<Entry>& found = outcome.found.emplace_back();
      for (wire::Entry& entry : *result.mutable_found()->mutable_entries()) {
        found.push_back({entry.key(), std::move(*entry.mutable_value()), entry.written_at(),
                         LeaseId{entry.lease()}});
      }
    }
    return outcome;
  }

  absl::Status Compact(Revision revision) override {
    wire::Compaction request;
    request.set_revision(revision);
    wire::Done done;
    absl::Status status = Call("KV/Compact", request, done);
    return absl::IsOutOfRange(status) ? absl::OkStatus() : status;  // Compacted further already.
  }

  absl::StatusOr<LeaseId> Grant(std::chrono::seconds length) override {
    wire::LeaseWish request;
    request.set_seconds(length.count());
    wire::Lease lease;
    if (absl::Status got = Call("Lease/LeaseGrant", request, lease); !got.ok()) return got;
    return LeaseId{lease.id()};
  }

  // The method is a stream, but one message each way is the same on the wire as a plain call.
  absl::StatusOr<bool> Renew(LeaseId lease, Clock::time_point deadline) override {
    wire::Lease renewed;
    absl::Status status = Call("Lease/LeaseKeepAlive", Named(lease), renewed, deadline);
    if (!status.ok()) return status;
    return renewed.seconds() > 0;
  }

  absl::Status Revoke(LeaseId lease) override {
    wire::Done done;
    return Call("Lease/LeaseRevoke", Named(lease), done);
  }

 private:
  static wire::LeaseName Named(LeaseId lease) {
    wire::LeaseName name;
    name.set_id(Raw(lease));
    return name;
  }

  // One for each member, since a certificate names only its own.
  std::vector<std::shared_ptr<grpc::Channel>> Channels() {
    const std::lock_guard lock(mutex_);
    if (auto current = tls_(); current != in_use_) {
      in_use_ = std::move(current);
      channels_.clear();
      for (const std::string& member : members_) {
        channels_.push_back(Dial(member, *in_use_));
        channels_.back()->GetState(/*try_to_connect=*/true);  // Ready for the first failover.
      }
    }
    return channels_;
  }

  absl::Status Call(std::string_view method, const Message& request, Message& answer,
                    Clock::time_point deadline = kNever, std::size_t answer_bytes = 0) {
    const Clock::duration allowance =
        kAllowancePerKiB * static_cast<int>((request.ByteSizeLong() + answer_bytes) >> 10);
    deadline = std::min(deadline, Clock::now() + kPatience + allowance);
    auto inquiry =
        std::make_unique<Inquiry>(fmt::format("/etcdserverpb.{}", method), request, deadline);
    absl::Status status = Pursue(*inquiry, allowance, answer);
    const std::lock_guard lock(mutex_);
    abandoned_.push_back(std::move(inquiry));
    std::erase_if(abandoned_, [](const auto& each) { return each->Abandon(); });
    return status;
  }

  absl::Status Pursue(Inquiry& inquiry, Clock::duration allowance, Message& answer) {
    const auto channels = Channels();
    const Clock::time_point deadline = inquiry.deadline();
    std::vector<std::string> excuses(members_.size(), "no answer");
    const std::size_t first = last_to_answer_;
    for (std::size_t asked = 0; Clock::now() < deadline;) {
      const std::size_t member = (first + asked++) % members_.size();
      inquiry.Ask(member, channels[member]);
      const bool ends_round = asked % members_.size() == 0;
      const Clock::time_point until =
          std::min(deadline, Clock::now() + allowance +
                                 (asked < members_.size() ? kSecondOpinionAfter : kAskAgainAfter));
      while (Inquiry::Attempt* ended = inquiry.Await(until)) {
        if (IsFinal(ended->status)) {
          last_to_answer_ = ended->member;
          if (!ended->status.ok()) return FromGrpc(ended->status);
          return FromGrpc(grpc::SerializationTraits<Message>::Deserialize(&ended->answer, &answer));
        }
        if (ended->status.error_code() != grpc::DEADLINE_EXCEEDED) {
          excuses[ended->member] = Printable(ended->status.error_message());
        }
        if (ended->member == member && !ends_round) break;
      }
    }
    for (std::size_t i = 0; i < members_.size(); ++i) excuses[i].insert(0, members_[i] + ": ");
    return absl::UnavailableError(
        fmt::format("etcd has no quorum, cannot be reached, or refuses our credential ({})",
                    fmt::join(excuses, "; ")));
  }

  const std::vector<std::string> members_;
  const TlsSource tls_;
  std::atomic<std::size_t> last_to_answer_ = 0;
  std::mutex mutex_;
  std::shared_ptr<const Credential::Tls> in_use_;
  std::vector<std::shared_ptr<grpc::Channel>> channels_;
  std::vector<std::unique_ptr<Inquiry>> abandoned_;
};

}  // namespace

Range Under(const std::string& prefix) {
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
