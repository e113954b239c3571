#include "mapperd/service/endpoint.h"

#include <grpcpp/alarm.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/server_posix.h>
#include <grpcpp/support/async_stream.h>

#include <deque>
#include <map>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/notification.h"
#include "mapperd/service/worker.h"

namespace mapperd {
namespace {

// Replies that slow readers keep alive, and likewise requests that slow writers have begun.
constexpr std::size_t kMostBytesInFlight = 128 << 20;

// What to do when an operation ends. A pointer to one is the operation's tag in the queue.
using Next = std::function<void(bool ok)>;

struct Call {
  grpc::ServerContext context;
  grpc::ByteBuffer request;
  grpc::ServerAsyncWriter<grpc::ByteBuffer> writer{&context};
  std::uint64_t id = 0;  // Given when it begins.
  bool writing = false;
  bool ended = false;
  Reply reply;
  std::size_t sent = 0;                    // Messages of `reply`.
  std::optional<std::uint64_t> broadcast;  // For a watcher, the number of the next one to send.
};

// On the wire a method with one answer is a stream of one message, so all are served as streams.
class RawService : public grpc::Service {
 public:
  explicit RawService(std::vector<Method> methods) : methods_(std::move(methods)) {
    for (std::size_t i = 0; i < methods_.size(); ++i) {
      AddMethod(new grpc::internal::RpcServiceMethod(
          methods_[i].path, grpc::internal::RpcMethod::SERVER_STREAMING, nullptr));
      MarkMethodRaw(i);
    }
  }
  const std::vector<Method>& methods() const { return methods_; }
  using grpc::Service::RequestAsyncServerStreaming;

 private:
  std::vector<Method> methods_;
};

void SetUpGrpc() {
  // Never undone. Once a write has had to wait for its reader, gRPC's own shutdown, which the last
  // server's end would bring about, sits out a poll of ten seconds.
  grpc_init();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
}

void Configure(grpc::ServerBuilder& builder) {
  grpc::ResourceQuota quota;
  quota.Resize(kMostBytesInFlight).SetMaxThreads(4);  // Only reflection takes those threads.
  builder.SetResourceQuota(quota);
  builder.SetMaxReceiveMessageSize(Endpoint::kMaxRequestBytes);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, Endpoint::kMaxCallsPerConnection);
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

class Endpoint::Impl {
 public:
  explicit Impl(const std::vector<std::vector<Method>>& services) {
    static std::once_flag once;
    std::call_once(once, SetUpGrpc);
    grpc::ServerBuilder builder;
    Configure(builder);
    for (const auto& methods : services) builder.RegisterService(&services_.emplace_back(methods));
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    SetServing(false);
    workers_.try_emplace(Job::Lane::kPresent, 16384);
    workers_.try_emplace(Job::Lane::kPast, 64);
    workers_.try_emplace(Job::Lane::kChange, 64);
    for (RawService& service : services_) {
      for (std::size_t i = 0; i < service.methods().size(); ++i) Expect(service, i);
    }
    thread_ = std::jthread([this] { Run(); });
  }

  ~Impl() {
    // The queue must not be shut while anything can still start an operation on it.
    Post([this] {
      stopping_ = true;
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
    grpc::AddInsecureChannelFromFd(server_.get(), connection.Release());
  }

  void SetServing(bool serving) {
    auto* health = server_->GetHealthCheckService();
    health->SetServingStatus("", serving);
    for (const RawService& service : services_) {
      const std::string path = service.methods().front().path;
      health->SetServingStatus(path.substr(1, path.rfind('/') - 1), serving);
    }
  }

  void Broadcast(const std::string& message) {
    {
      const std::lock_guard lock(broadcasts_mutex_);
      broadcasts_.push_back(std::make_shared<std::vector<std::string>>(1, message));
      if (broadcasts_.size() > kBroadcastsKept) broadcasts_.pop_front();
      ++broadcast_count_;
    }
    if (wake_posted_.exchange(true)) return;
    Post([this] {
      wake_posted_ = false;
      for (const auto& [id, call] : calls_) {
        if (call->broadcast) Send(call);
      }
    });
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

  void Expect(RawService& service, std::size_t method) {
    auto call = std::make_shared<Call>();
    void* on_end = Tag([this, call](bool) {
      call->ended = true;
      calls_.erase(call->id);
    });
    call->context.AsyncNotifyWhenDone(on_end);
    service.RequestAsyncServerStreaming(
        method, &call->context, &call->request, &call->writer, queue_.get(), queue_.get(),
        Tag([=, this, &service](bool started) {
          if (!started) {  // The queue never returns `on_end` for such a call.
            delete static_cast<Next*>(on_end);
          } else if (!stopping_) {
            Expect(service, method);
            Begin(call, service.methods()[method]);
          }
        }));
  }

  void Begin(const CallPtr& call, const Method& method) {
    if (call->ended) return;
    call->id = ++last_id_;
    calls_.emplace(call->id, call);
    absl::StatusOr<Job> job = method.accept(BytesOf(call->request));
    call->request.Clear();
    if (!job.ok()) return Finish(call, job.status());
    if (job->lane == Job::Lane::kWatch) {
      call->broadcast = NewestBroadcast();
      return Send(call);
    }
    const auto work = [this, caller = std::weak_ptr(call), run = std::move(job->run)] {
      if (caller.expired()) return;
      Post([this, caller, reply = run()] {
        if (const CallPtr waiting = caller.lock()) Answer(waiting, reply);
      });
    };
    if (!workers_.at(job->lane).Add(work)) {
      Finish(call,
             absl::ResourceExhaustedError("mapperd has too many requests waiting; try again"));
    }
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
    if (call->broadcast) {
      const Reply event = TakeBroadcast(*call->broadcast);
      if (!event) return;
      message = Share(event, 0);
    } else if (call->sent < call->reply->size()) {
      message = Share(call->reply, call->sent++);
    } else {
      return Finish(call, absl::OkStatus());
    }
    call->writing = true;
    call->writer.Write(message, Tag([this, call](bool written) {
                         call->writing = !written;  // A failed call is never written to again.
                         Send(call);
                       }));
  }

  void Finish(const CallPtr& call, const absl::Status& status) {
    if (call->ended || stopping_) return;
    if (!status.ok()) call->context.AddTrailingMetadata(kRefusalKey, "1");
    call->writer.Finish(
        {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())},
        Tag([call](bool) {}));
  }

  std::uint64_t NewestBroadcast() {
    const std::lock_guard lock(broadcasts_mutex_);
    return std::max<std::uint64_t>(broadcast_count_, 1) - 1;
  }

  // The broadcast numbered `next`, or the newest if that is gone, or null if it is yet to come.
  Reply TakeBroadcast(std::uint64_t& next) {
    const std::lock_guard lock(broadcasts_mutex_);
    if (next == broadcast_count_) return nullptr;
    if (broadcast_count_ - next > broadcasts_.size()) next = broadcast_count_ - 1;
    return broadcasts_[broadcasts_.size() - (broadcast_count_ - next++)];
  }

  std::deque<RawService> services_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::map<Job::Lane, Worker> workers_;

  std::map<std::uint64_t, CallPtr> calls_;  // Oldest first.
  std::uint64_t last_id_ = 0;
  bool stopping_ = false;
  absl::Notification stopped_;

  std::mutex broadcasts_mutex_;
  std::deque<Reply> broadcasts_;
  std::uint64_t broadcast_count_ = 0;
  std::atomic<bool> wake_posted_ = false;

  std::jthread thread_;
};

Endpoint::Endpoint(const std::vector<std::vector<Method>>& services)
    : impl_(std::make_unique<Impl>(services)) {}
Endpoint::~Endpoint() = default;

void Endpoint::Serve(Descriptor connection) { impl_->Serve(std::move(connection)); }
void Endpoint::Broadcast(const std::string& message) { impl_->Broadcast(message); }
void Endpoint::SetServing() { impl_->SetServing(true); }

}  // namespace mapperd
