#include "common/rpc/rpc_server.h"

#include <grpcpp/alarm.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/server_posix.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <map>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/notification.h"
#include "common/base/listener.h"
#include "common/base/task_queue.h"
#include "common/rpc/broadcast.h"
#include "common/rpc/introspection.h"
#include "common/rpc/throttle.h"

namespace mapperd {
namespace {

// Replies that slow readers keep alive, and likewise requests that slow writers have begun.
constexpr std::size_t kMostBytesInFlight = 128 << 20;

// Each stream may have a message on its way. One user may be an MPI job with a rank on every core.
constexpr Quota kStreamQuota{.total = 768, .for_one_user = 256, .reserved = 256, .few = 8};

// A timer of under three seconds puts one of gRPC's shards of timers out of step with the others
// for good, which costs one more wake-up each second.
constexpr int kSecondsForARequest = 30;
constexpr int kSecondsBeforeTidying = 4;

// What to do when an operation ends. A pointer to one is the operation's tag in the queue.
using Next = std::function<void(bool ok)>;

// On the wire every kind of method is a stream each way, so all are served as such.
struct Call {
  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream{&context};
  grpc::ByteBuffer request;
  std::uint64_t id = 0;  // Given when it begins, like the next two.
  uid_t user = 0;
  const Method* method = nullptr;
  bool writing = false;
  bool ended = false;
  Reply reply;
  std::size_t sent = 0;             // Messages of `reply`.
  const Broadcast* feed = nullptr;  // Set for a watcher.
  std::uint64_t next_in_feed = 0;
  std::unique_ptr<Stream> source;  // Set for a stream, until it ends.
};

// A throttled connection takes three descriptors, and the usual soft limit is 1,024.
void AllowAllDescriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void Configure(grpc::ServerBuilder& builder) {
  grpc::ResourceQuota quota;
  quota.Resize(kMostBytesInFlight);
  builder.SetResourceQuota(quota);
  builder.SetMaxReceiveMessageSize(RpcServer::kMaxRequestBytes);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, RpcServer::kMaxCallsPerConnection);
  // Measuring the bandwidth takes pings and timers, and lets clients send megabytes unasked.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 2048);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // A client's deadline may be such a short timer, and the client cancels the call itself.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_DEADLINE_CHECKS, 0);
  // A small compressed request could unpack to any size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
}

grpc::ByteBuffer Share(const Reply& reply, std::size_t index) {
  const std::string& message = (*reply)[index];
  const grpc::Slice slice(
      const_cast<char*>(message.data()), message.size(),
      [](void* owner) { delete static_cast<Reply*>(owner); }, new Reply(reply));
  return {&slice, 1};
}

std::string BytesOf(const grpc::ByteBuffer& buffer) {
  grpc::Slice slice;
  return buffer.DumpToSingleSlice(&slice).ok() ? std::string(slice.begin(), slice.end()) : "";
}

}  // namespace

class RpcServer::Impl {
 public:
  explicit Impl(const std::vector<std::vector<Method>>& services) : introspection_(services) {
    // Never undone. Once a write has had to wait for its reader, gRPC's own shutdown, which the
    // last server's end would bring about, sits out a poll of ten seconds.
    grpc_init();
    AllowAllDescriptors();
    for (const Method& method : introspection_.Methods()) methods_.emplace(method.path, method);
    for (const std::vector<Method>& service : services) {
      for (const Method& method : service) methods_.emplace(method.path, method);
    }
    grpc::ServerBuilder builder;
    Configure(builder);
    builder.RegisterAsyncGenericService(&service_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    workers_.try_emplace(Job::Lane::kPresent, 4096);
    workers_.try_emplace(Job::Lane::kPast, 64);
    workers_.try_emplace(Job::Lane::kChange, 64);
    Expect();
    thread_ = std::jthread([this] { Run(); });
  }

  ~Impl() {
    // The queue must not be shut while anything can still start an operation on it.
    Post([this] {
      stopping_ = true;
      for (const auto& [id, call] : calls_) call->source.reset();
      if (tidy_) tidy_->Cancel();
      stopped_.Notify();
    });
    stopped_.WaitForNotification();
    server_->Shutdown(std::chrono::system_clock::now());
    workers_.clear();
    queue_->Shutdown();
    thread_.join();
    server_.reset();
  }

  void Serve(Descriptor connection) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;
    // Those who could kill the daemon anyway need no throttle.
    if (peer.uid != 0 && peer.uid != geteuid()) {
      connection = throttle_.Wrap(std::move(connection), peer.uid);
      if (!connection) return;
    }
    {
      const std::lock_guard lock(users_mutex_);
      users_["fd:" + std::to_string(connection.get())] = peer.uid;
    }
    grpc::AddInsecureChannelFromFd(server_.get(), connection.Release());
  }

  void SetServing() {
    introspection_.SetServing();
    WakeWatchers();
  }

  void Broadcast(const std::string& message) {
    broadcasts_.Add(message);
    WakeWatchers();
  }

 private:
  using CallPtr = std::shared_ptr<Call>;

  static void* Tag(Next next) { return new Next(std::move(next)); }

  void Run() {
    void* tag = nullptr;
    for (bool ok = false; queue_->Next(&tag, &ok);)
      (*std::unique_ptr<Next>(static_cast<Next*>(tag)))(ok);
  }

  // Runs `step` on the queue's thread, which alone touches the calls.
  void Post(std::function<void()> step) {
    auto alarm = std::make_shared<grpc::Alarm>();
    alarm->Set(queue_.get(), gpr_time_0(GPR_CLOCK_MONOTONIC),
               Tag([alarm, step = std::move(step)](bool) { step(); }));
  }

  // If the connection has just been closed, the answer may be another user, who loses one turn.
  uid_t UserOf(const grpc::ServerContext& context) {
    const std::lock_guard lock(users_mutex_);
    return users_[context.peer()];
  }

  void WakeWatchers() {
    if (wake_posted_.exchange(true)) return;
    Post([this] {
      wake_posted_ = false;
      for (const auto& [id, call] : calls_) {
        if (call->feed != nullptr || call->source) Send(call);
      }
    });
  }

  // Left alone, malloc keeps what decoding a large map took. The delay makes a burst of calls pay
  // once.
  void TidySoon() {
    if (tidy_ || stopping_) return;
    tidy_.emplace().Set(queue_.get(), gpr_time_from_seconds(kSecondsBeforeTidying, GPR_TIMESPAN),
                        Tag([this](bool) {
                          tidy_.reset();
                          malloc_trim(0);
                        }));
  }

  void Expect() {
    auto call = std::make_shared<Call>();
    void* on_end = Tag([this, call](bool) {
      call->ended = true;
      call->source.reset();
      calls_.erase(call->id);
      TidySoon();
    });
    call->context.AsyncNotifyWhenDone(on_end);
    service_.RequestCall(&call->context, &call->stream, queue_.get(), queue_.get(),
                         Tag([=, this](bool started) {
                           if (!started) {  // The queue never returns `on_end` for such a call.
                             delete static_cast<Next*>(on_end);
                           } else if (!stopping_) {
                             Expect();
                             Begin(call);
                           }
                         }));
  }

  void Begin(const CallPtr& call) {
    if (call->ended) return;
    call->id = ++last_id_;
    call->user = UserOf(call->context);
    calls_.emplace(call->id, call);
    const auto method = methods_.find(call->context.method());
    if (method == methods_.end()) {
      return call->stream.Finish({grpc::UNIMPLEMENTED, ""}, Tag([call](bool) {}));
    }
    call->method = &method->second;
    Read(call);
  }

  void Read(const CallPtr& call) {
    call->reply = nullptr;
    call->sent = 0;
    // gRPC looks at a request's size only once it has all of it, so the time is what limits it.
    const auto patience = std::make_shared<grpc::Alarm>();
    patience->Set(queue_.get(), gpr_time_from_seconds(kSecondsForARequest, GPR_TIMESPAN),
                  Tag([call, patience](bool expired) {
                    if (expired) call->context.TryCancel();
                  }));
    call->stream.Read(&call->request, Tag([this, call, patience](bool read) {
      patience->Cancel();
      if (read) return Accept(call);
      Finish(call, call->method->converses ? absl::OkStatus()
                                           : absl::InvalidArgumentError("the call has no request"));
    }));
  }

  void Accept(const CallPtr& call) {
    if (call->ended || stopping_) return;
    const std::string request = BytesOf(call->request);
    call->request.Clear();
    if (call->method->open) return OpenStreamFor(call, request);
    absl::StatusOr<Job> job = call->method->accept(request);
    if (!job.ok()) return Finish(call, job.status());
    if (job->lane == Job::Lane::kAtOnce) return Answer(call, job->run());
    if (job->lane == Job::Lane::kWatch) {
      call->feed = job->feed != nullptr ? job->feed : &broadcasts_;
      call->next_in_feed = call->feed->Newest();
      return Send(call);
    }
    const auto work = [this, caller = std::weak_ptr(call), run = std::move(job->run)] {
      if (caller.expired()) return;
      Post([this, caller, reply = run()] {
        if (const CallPtr waiting = caller.lock()) return Answer(waiting, reply);
        TidySoon();
      });
    };
    if (!workers_.at(job->lane).Add(work, call->user)) {
      Finish(call,
             absl::ResourceExhaustedError("mapperd has too many requests waiting; try again"));
    }
  }

  void OpenStreamFor(const CallPtr& call, const std::string& request) {
    int open = 0;
    int open_by_user = 0;
    for (const auto& [id, other] : calls_) {
      open += other->source ? 1 : 0;
      open_by_user += other->source && other->user == call->user ? 1 : 0;
    }
    if (!kStreamQuota.Admits(open, open_by_user)) {
      return Finish(call, absl::UnavailableError("mapperd has too many readers; try again"));
    }
    auto source = call->method->open(request, [this] { WakeWatchers(); });
    if (!source.ok()) return Finish(call, source.status());
    call->source = *std::move(source);
    Send(call);
  }

  void Answer(const CallPtr& call, const absl::StatusOr<Reply>& reply) {
    if (!reply.ok()) return Finish(call, reply.status());
    call->reply = *reply;
    CancelOldestReaders();
    Send(call);
  }

  void CancelOldestReaders() {
    absl::flat_hash_set<Reply::element_type*> newer;
    std::size_t bytes = 0;
    for (auto entry = calls_.rbegin(); entry != calls_.rend(); ++entry) {
      Call& call = *entry->second;
      if (!call.reply || newer.contains(call.reply.get())) continue;
      if (bytes > kMostBytesInFlight) {
        call.context.TryCancel();
        continue;
      }
      newer.insert(call.reply.get());
      for (const std::string& message : *call.reply) bytes += message.size();
    }
  }

  // Starts the call's next write, if it has one and is free to.
  void Send(const CallPtr& call) {
    if (call->writing || call->ended || stopping_) return;
    grpc::ByteBuffer message;
    if (call->source) {
      absl::StatusOr<std::optional<std::string>> next = call->source->Next();
      if (!next.ok()) {
        call->source.reset();
        return Finish(call, next.status());
      }
      if (!*next) return;
      const grpc::Slice slice(**next);
      message = grpc::ByteBuffer(&slice, 1);
    } else if (call->feed != nullptr) {
      const Reply event = call->feed->Take(call->next_in_feed);
      if (!event) return;
      message = Share(event, 0);
    } else if (call->sent < call->reply->size()) {
      message = Share(call->reply, call->sent++);
    } else {
      return call->method->converses ? Read(call) : Finish(call, absl::OkStatus());
    }
    call->writing = true;
    call->stream.Write(message, Tag([this, call](bool written) {
                         call->writing = !written;  // A failed call is never written to again.
                         Send(call);
                       }));
  }

  void Finish(const CallPtr& call, const absl::Status& status) {
    if (call->ended || stopping_) return;
    if (!status.ok()) call->context.AddTrailingMetadata(kRefusalKey, "1");
    call->stream.Finish(
        {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())},
        Tag([call](bool) {}));
  }

  Introspection introspection_;
  std::map<std::string, Method> methods_;  // By path.
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::map<Job::Lane, TaskQueue> workers_;

  std::map<std::uint64_t, CallPtr> calls_;  // Oldest first.
  std::uint64_t last_id_ = 0;
  std::optional<grpc::Alarm> tidy_;
  bool stopping_ = false;
  absl::Notification stopped_;

  Throttle throttle_;
  std::mutex users_mutex_;
  std::map<std::string, uid_t> users_;  // By gRPC's name for the connection.

  mapperd::Broadcast broadcasts_;
  std::atomic<bool> wake_posted_ = false;

  std::jthread thread_;
};

RpcServer::RpcServer(std::vector<std::vector<Method>> services, const Streams& streams) {
  for (const auto& [path, open] : streams) services.push_back({{.path = path, .open = open}});
  impl_ = std::make_unique<Impl>(services);
}
RpcServer::~RpcServer() = default;

void RpcServer::Serve(Descriptor connection) { impl_->Serve(std::move(connection)); }
void RpcServer::Broadcast(const std::string& message) { impl_->Broadcast(message); }
void RpcServer::SetServing() { impl_->SetServing(); }

}  // namespace mapperd
