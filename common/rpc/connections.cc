#include "common/rpc/connections.h"

#include <grpcpp/alarm.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <atomic>
#include <deque>

#include "absl/synchronization/notification.h"
#include "common/rpc/connections_call.h"
#include "common/rpc/connections_readers.h"
#include "common/rpc/tls_setup.h"
#include "core/fabric/fabric.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

using namespace links;

constexpr char kPath[] = "/mapperd.v1.Tree/Link";
constexpr char kForeignPath[] = "/mapperd.v1.Embassy/Ask";

// Says who refused. The cause may come from a stranger.
absl::Status Refusal(std::string_view who, absl::string_view cause) {
  return absl::PermissionDeniedError(
      fmt::format("{}: {}", who, Printable(std::string(cause.substr(0, 400)))));
}
absl::Status WeRefuse(absl::string_view cause) { return Refusal("we refuse the peer", cause); }
absl::Status PeerRefuses(absl::string_view cause) { return Refusal("the peer refuses us", cause); }
absl::Status ClosedByPeer() { return absl::UnavailableError("the peer closed the link, or died"); }

struct Dialed : Link {
  explicit Dialed(ConnectionId link_id) : Link(link_id, false) {}

  grpc::ClientContext context;  // Holds the channel, and so the connection.
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
  grpc::Status status;
};

class GrpcLinks final : public Connections {
 public:
  GrpcLinks(const Keyring& keyring, Listeners listeners)
      : keyring_(keyring), listeners_(std::move(listeners)), tls_(ListenerTls(keyring)) {
    grpc::ServerBuilder builder;
    ConfigureListener(builder, quota_);
    builder.RegisterAsyncGenericService(&service_);
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, tls_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    thread_ = std::jthread([this] { Run(); });
  }

  ~GrpcLinks() override {
    if (listeners_.foreign) listeners_.foreign->Attach(nullptr);
    // The queue must not be shut while anything can still start an operation on it.
    absl::Notification stopped;
    Post([&] {
      Stop();
      stopped.Notify();
    });
    stopped.WaitForNotification();
    if (server_) server_->Shutdown(gpr_time_0(GPR_CLOCK_MONOTONIC));
    queue_->Shutdown();
    thread_.join();
  }

  absl::Status Listen(const std::string& address) {
    if (!server_) return absl::InternalError("gRPC cannot serve with this credential");
    auto gate = Gate::Open(address, [this](Descriptor connection) {
      grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
      parameters.fd = connection.Release();
      acceptor_->HandleNewConnection(&parameters);
    });
    if (!gate.ok()) return gate.status();
    gate_ = *std::move(gate);
    port_ = gate_->port();
    readers_.emplace(listeners_.streams, keyring_, *gate_, std::bind_front(&GrpcLinks::Post, this));
    if (listeners_.foreign) listeners_.foreign->Attach(this);
    Post([this] { Expect(); });
    return absl::OkStatus();
  }

  std::uint16_t port() const override { return port_; }

  ConnectionId Dial(const std::string& address) override { return DialFor(nullptr, address); }
  ConnectionId DialForeign(const std::string& address) override {
    return DialFor(listeners_.foreign, address);
  }

  void Send(ConnectionId id, Message message) override {
    Post([=, this] { With(id, [&](const auto& link) { Enqueue(link, message); }); });
  }

  void Close(ConnectionId id) override {
    Post([=, this] { With(id, [&](const auto& link) { Leave(link); }); });
  }

 private:
  using DialedPtr = std::shared_ptr<Dialed>;
  using AcceptedPtr = std::shared_ptr<Accepted>;

  ConnectionId DialFor(Foreign* foreign, const std::string& address) {
    const auto link = std::make_shared<Dialed>(ConnectionId{++last_id_});
    link->foreign = foreign;
    Post([=, this] { Connect(link, address); });
    return link->id;
  }

  void Run() {
    while (true) {
      void* tag = nullptr;
      bool ok = false;
      const auto event = queue_->AsyncNext(&tag, &ok, CancelOverdue());
      if (event == grpc::CompletionQueue::SHUTDOWN) return;
      if (event == grpc::CompletionQueue::TIMEOUT) continue;
      const std::unique_ptr<Sequel> sequel(static_cast<Sequel*>(tag));
      if (!stopping_) (*sequel)(ok);
    }
  }

  // Returns when the next link's time to leave is up. An alarm would be a short timer, which
  // links_setup.cc explains the cost of.
  gpr_timespec CancelOverdue() {
    for (; !leaving_.empty(); leaving_.pop_front()) {
      const auto link = dialed_.find(leaving_.front().second);
      if (link == dialed_.end()) continue;
      const std::chrono::nanoseconds left = leaving_.front().first - Clock::now();
      if (left.count() > 0) return gpr_time_from_nanos(left.count(), GPR_TIMESPAN);
      link->second->context.TryCancel();
    }
    return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  }

  // Runs `step` on the queue's thread, where all that follows runs.
  void Post(std::function<void()> step) {
    const std::lock_guard lock(mutex_);
    if (stopping_) return;
    posted_.push_back(std::move(step));
    if (posted_.size() > 1) return;
    bell_.Set(queue_.get(), gpr_time_0(GPR_CLOCK_MONOTONIC), Then([this](bool) {
                std::unique_lock taking(mutex_);
                const auto steps = std::exchange(posted_, {});
                taking.unlock();
                for (const auto& next : steps) {
                  if (!stopping_) next();
                }
              }));
  }

  void Stop() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    readers_.reset();
    gate_.reset();
    for (const auto& [id, link] : dialed_) link->context.TryCancel();
    dialed_.clear();
    accepted_.clear();
  }

  template <typename Step>
  void With(ConnectionId id, const Step& step) {
    const auto try_in = [&](const auto& links) {
      const auto found = links.find(id);
      if (found != links.end() && !found->second->is_over) step(std::shared_ptr(found->second));
    };
    try_in(dialed_);
    try_in(accepted_);
  }

  void Connect(const DialedPtr& link, const std::string& address) {
    dialed_.emplace(link->id, link);
    link->context.set_credentials(
        JudgeListener([this, weak = std::weak_ptr(link)](std::string certificate) {
          const DialedPtr dialing = weak.lock();
          if (!dialing) return absl::CancelledError("it has hung up");
          dialing->certificate = std::move(certificate);
          return dialing->Judge(keyring_, listeners_.now());
        }));
    const int most_bytes = link->foreign ? Foreign::kMaxBytesToDialer : kMaxBytesToDialer;
    grpc::GenericStub stub(NewChannel(address, *keyring_.current(), quota_, most_bytes));
    link->stream =
        stub.PrepareCall(&link->context, link->foreign ? kForeignPath : kPath, queue_.get());
    link->stream->StartCall(Then([=, this](bool started) {
      if (!started) return OnEndOfInput(link);
      link->stream->ReadInitialMetadata(Then([=, this](bool answered) {
        const bool is_welcome =
            answered && link->context.GetServerInitialMetadata().contains(kWelcomeHeader);
        if (is_welcome && link->peer.ok()) return Open(link);
        if (is_welcome) link->context.TryCancel();  // Otherwise a status follows, with the cause.
        OnEndOfInput(link);
      }));
    }));
  }

  void Expect() {
    const auto link = std::make_shared<Accepted>(ConnectionId{++last_id_});
    service_.RequestCall(&link->context, link->stream.get(), queue_.get(), queue_.get(),
                         Then([=, this](bool called) {
                           Expect();
                           if (called) Receive(link);
                         }));
  }

  void Receive(const AcceptedPtr& link) {
    const Remote remote = Remote::FromUri(link->context.peer());
    const auto ticket = gate_->Keep(remote);
    if (!ticket) return link->context.TryCancel();
    link->ticket = *ticket;
    if (link->context.method() == kForeignPath) link->foreign = listeners_.foreign;
    if (const absl::Status why = Admit(*link); !why.ok()) {
      if (listeners_.on_refusal && absl::IsPermissionDenied(why)) {
        listeners_.on_refusal(remote.host, why);
      }
      gate_->Dismiss(link->ticket);
      return EndOutput(link);
    }
    link->context.AddInitialMetadata(kWelcomeHeader, "1");
    if (readers_->Serves(link->context.method())) return readers_->Add(link);
    accepted_.emplace(link->id, link);
    link->stream->SendInitialMetadata(Then([=, this](bool) { Open(link); }));
  }

  // Sets the farewell of a link that is not admitted.
  absl::Status Admit(Accepted& link) const {
    const auto turn_away = [&](const absl::Status& told, absl::Status why) {
      link.farewell = ToGrpc(told);
      return why;
    };
    link.certificate = CertificateOf(*link.context.auth_context());
    if (const absl::Status verdict = link.Judge(keyring_, listeners_.now()); !verdict.ok()) {
      return turn_away(verdict, WeRefuse(verdict.message()));
    }
    const auto& headers = link.context.client_metadata();
    absl::Status why;
    if (const auto found = headers.find(kObjectionHeader); found != headers.end()) {
      why = PeerRefuses({found->second.data(), found->second.size()});
    } else if (link.foreign) {
      return absl::OkStatus();
    } else if (readers_->Serves(link.context.method())) {
      if (readers_->size() >= kMostReaders) {
        why = absl::UnavailableError(fmt::format("it already has {} readers", kMostReaders));
      }
    } else if (link.context.method() != kPath) {
      why = absl::UnimplementedError("this port serves only the tree and the map's files");
    } else if (std::ranges::count_if(accepted_, [](auto& one) { return !one.second->foreign; }) >=
               kMostAccepted) {
      why = absl::ResourceExhaustedError(fmt::format("it already has {} links", kMostAccepted));
    }
    return turn_away(why, why);
  }

  template <typename Ptr>
  void Open(const Ptr& link) {
    link->is_open = link->may_write = true;
    if (!link->is_over) {
      const Peer peer{*link->peer, Remote::FromUri(link->context.peer()).host, link->accepted};
      link->foreign ? link->foreign->OnOpen(link->id, peer) : listeners_.on_open(link->id, peer);
    }
    Read(link);
    Write(link);
  }

  template <typename Ptr>
  void Read(const Ptr& link) {
    link->stream->Read(&link->inbox, Then([=, this](bool read) {
      if (!read) return OnEndOfInput(link);
      std::string message = Take(link->inbox);
      if (IsStillTrusted(link) && !link->is_over) {
        link->foreign ? link->foreign->OnMessage(link->id, std::move(message))
                      : listeners_.on_message(link->id, std::move(message));
      }
      Read(link);
    }));
  }

  template <typename Ptr>
  void Enqueue(const Ptr& link, const Message& message) {
    const std::size_t most = link->accepted ? kMaxBytesToDialer : kMaxBytesFromDialer;
    link->outbox.push_back(message);
    link->outbox_bytes += message->size();
    if (message->size() > most) {
      Break(link, absl::OutOfRangeError(fmt::format("a message of {} bytes is over the limit of {}",
                                                    message->size(), most)));
    } else if (link->outbox_bytes > kMaxBytesToDialer) {
      Break(link, absl::ResourceExhaustedError(fmt::format(
                      "more than {} MiB were waiting to be read", kMaxBytesToDialer >> 20)));
    } else {
      Write(link);
    }
  }

  // Starts the link's next write, if it has one and is free to.
  template <typename Ptr>
  void Write(const Ptr& link) {
    if (!link->may_write || (link->outbox.empty() && !link->is_over)) return;
    if (!link->outbox.empty() && !IsStillTrusted(link)) return;
    link->may_write = false;
    if (link->outbox.empty()) return EndOutput(link);
    const Message message = std::move(link->outbox.front());
    link->outbox.pop_front();
    link->outbox_bytes -= message->size();
    link->stream->Write(Lend(message), Then([=, this](bool written) {
                          link->may_write = written;  // If not, reading fails too.
                          Write(link);
                        }));
  }

  template <typename Ptr>
  bool IsStillTrusted(const Ptr& link) {
    if (!link->IsTrustedBy(keyring_)) Break(link, link->peer.status());
    return link->peer.ok();
  }

  // Ends a link for a reason of ours, and drops what has not been sent.
  void Break(const DialedPtr& link, const absl::Status& why) {
    Report(*link, absl::IsPermissionDenied(why) ? WeRefuse(why.message()) : why);
    link->context.TryCancel();
  }

  void Break(const AcceptedPtr& link, const absl::Status& why) {
    link->farewell = ToGrpc(why);
    Report(*link, absl::IsPermissionDenied(why) ? WeRefuse(why.message()) : why);
    Leave(link);
  }

  void Report(Link& link, const absl::Status& why) const {
    link.outbox.clear();
    if (std::exchange(link.is_over, true)) return;
    link.foreign ? link.foreign->OnClose(link.id, why) : listeners_.on_close(link.id, why);
  }

  // Ends a link once what waits has been sent, or the time to leave is up.
  void Leave(const DialedPtr& link) {
    link->is_over = true;
    if (!link->is_open && link->outbox.empty()) return link->context.TryCancel();
    leaving_.emplace_back(Clock::now() + Gate::kTimeToLeave, link->id);
    Write(link);
  }

  void Leave(const AcceptedPtr& link) {
    link->is_over = true;
    accepted_.erase(link->id);
    gate_->Dismiss(link->ticket);
    Write(link);
  }

  static void EndOutput(const DialedPtr& link) {
    link->stream->WritesDone(Then([link](bool) {}));
  }

  static void EndOutput(const AcceptedPtr& link) {
    link->stream->Finish(link->farewell, Then([link](bool) {}));
  }

  void OnEndOfInput(const DialedPtr& link) {
    link->stream->Finish(&link->status, Then([=, this](bool) {
      link->may_write = false;
      dialed_.erase(link->id);
      Report(*link, FinalStatus(*link));
    }));
  }

  void OnEndOfInput(const AcceptedPtr& link) {
    Report(*link, ClosedByPeer());
    Leave(link);
  }

  static absl::Status FinalStatus(const Dialed& link) {
    if (link.judged_by && !link.peer.ok()) return WeRefuse(link.peer.status().message());
    const auto code = static_cast<absl::StatusCode>(link.status.error_code());
    const std::string cause = link.status.error_message().substr(0, 400);
    if (code == absl::StatusCode::kPermissionDenied) return PeerRefuses(cause);
    if (code == absl::StatusCode::kOk || (link.is_open && code == absl::StatusCode::kUnavailable)) {
      return ClosedByPeer();
    }
    // gRPC wraps the cause in "failed to connect to all addresses; last error: UNKNOWN: ".
    constexpr std::string_view kLastError = "last error: ";
    const std::size_t last = cause.find(kLastError);
    const std::size_t start = last == cause.npos ? last : cause.find(' ', last + kLastError.size());
    return {code, Printable(cause.substr(start + 1))};
  }

  const Keyring& keyring_;
  const Listeners listeners_;
  const std::shared_ptr<grpc::ServerCredentials> tls_;
  grpc::ResourceQuota quota_;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<Gate> gate_;
  std::optional<Readers> readers_;
  std::uint16_t port_ = 0;
  std::atomic<std::uint64_t> last_id_ = 0;

  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;
  grpc::Alarm bell_;       // Set while anything is posted.
  bool stopping_ = false;  // Only the queue's thread writes it.

  std::map<ConnectionId, DialedPtr> dialed_;                        // Until its call has ended.
  std::map<ConnectionId, AcceptedPtr> accepted_;                    // Until it is left to the gate.
  std::deque<std::pair<Clock::time_point, ConnectionId>> leaving_;  // Dialed ones, oldest first.
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Connections>> Connections::Start(const std::string& address,
                                                                const Keyring& keyring,
                                                                Listeners listeners) {
  SetUpGrpcOnce();
  auto links = std::make_unique<GrpcLinks>(keyring, std::move(listeners));
  if (absl::Status status = links->Listen(address); !status.ok()) return status;
  return links;
}

}  // namespace mapperd
