#include "common/rpc/rpc_server.h"

#include <google/protobuf/descriptor.pb.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_posix.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <set>

#include "absl/container/flat_hash_set.h"
#include "common/base/task_queue.h"
#include "common/rpc/rpc_core.h"
#include "common/rpc/throttle.h"
#include "core/util/status_macros.h"
#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1alpha/reflection.pb.h"

namespace mapperd {
namespace {

// Limits the replies that slow readers keep in memory. The same limit applies separately to the
// requests that slow writers have begun.
constexpr std::size_t kMaxBytesInFlight = 128 << 20;

// Limits the calls to `Streams`, since each may have a message of its own in flight. One user may
// be an MPI job with a rank on every core.
constexpr Quota kStreamQuota{
    .total = 768, .for_one_user = 256, .reserved = 256, .light_user_limit = 8};

// gRPC checks a request's size only once all of it has arrived. Until then, time is the only limit.
constexpr std::chrono::seconds kRequestTimeout{30};

// With this delay, a burst of calls pays for only one malloc_trim.
constexpr std::chrono::seconds kTrimDelay{4};

// A throttled connection takes three descriptors, and the usual soft limit is 1,024.
void RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using grpc::health::v1::HealthCheckResponse;
using grpc::reflection::v1alpha::ServerReflectionRequest;
using grpc::reflection::v1alpha::ServerReflectionResponse;

std::string EncodeHealth(HealthCheckResponse::ServingStatus status) {
  HealthCheckResponse health;
  health.set_status(status);
  return health.SerializeAsString();
}

Job ReplyWith(const std::string& message) {
  return {.run = [reply = std::make_shared<const std::vector<std::string>>(1, message)] {
    return reply;
  }};
}

// Returns "package.Service" for "/package.Service/Method".
std::string ServiceOf(const std::string& path) { return path.substr(1, path.rfind('/') - 1); }

// Adds `file` and all that it imports.
void AddFile(const FileDescriptor* file, std::set<const FileDescriptor*>& added,
             ServerReflectionResponse& response) {
  if (!added.insert(file).second) return;
  google::protobuf::FileDescriptorProto description;
  file->CopyTo(&description);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(
      description.SerializeAsString());
  for (int i = 0; i < file->dependency_count(); ++i) AddFile(file->dependency(i), added, response);
}

ServerReflectionResponse Reflect(const ServerReflectionRequest& request,
                                 const std::set<std::string>& services) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  ServerReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const FileDescriptor* file = nullptr;
  if (request.has_file_by_filename()) file = pool.FindFileByName(request.file_by_filename());
  if (request.has_file_containing_symbol()) {
    file = pool.FindFileContainingSymbol(request.file_containing_symbol());
  }
  if (file != nullptr) {
    std::set<const FileDescriptor*> added;
    AddFile(file, added, response);
  } else if (request.has_list_services()) {
    for (const std::string& name : services) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (request.has_all_extension_numbers_of_type()) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(
        request.all_extension_numbers_of_type());
  } else {
    response.mutable_error_response()->set_error_code(
        static_cast<int>(absl::StatusCode::kNotFound));
    response.mutable_error_response()->set_error_message("there is no such file or symbol");
  }
  return response;
}

// gRPC's health and reflection services, as methods of an RpcServer.
//
// gRPC's own implementations are unsuitable. They keep threads that wake several times a second,
// and a few idle calls can occupy all of those threads. Merely linking gRPC's reflection service
// also adds it to every server in the process.
class Introspection {
 public:
  // Describes the services to which `methods` and `streams` belong.
  Introspection(const std::vector<Method>& methods, const Streams& streams)
      : services_{"grpc.health.v1.Health", "grpc.reflection.v1alpha.ServerReflection"},
        health_(EncodeHealth(HealthCheckResponse::NOT_SERVING)),
        unknown_service_health_(EncodeHealth(HealthCheckResponse::SERVICE_UNKNOWN)) {
    for (const Method& method : methods) services_.insert(ServiceOf(method.path));
    for (const auto& [path, open] : streams) services_.insert(ServiceOf(path));
  }

  // The methods must not outlive this object.
  std::vector<Method> Methods() {
    const auto reflect = std::bind_front(&Introspection::AcceptReflection, this);
    return {
        {"/grpc.health.v1.Health/Check",
         std::bind_front(&Introspection::AcceptHealth, this, false)},
        {"/grpc.health.v1.Health/Watch", std::bind_front(&Introspection::AcceptHealth, this, true)},
        // The two versions of reflection have the same messages.
        {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", reflect, true},
        {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", reflect, true},
    };
  }

  // Any thread may call it.
  void SetServing() { health_.Add(EncodeHealth(HealthCheckResponse::SERVING)); }

 private:
  absl::StatusOr<Job> AcceptHealth(bool watch, const std::string& bytes) {
    grpc::health::v1::HealthCheckRequest request;
    if (!request.ParseFromString(bytes)) {
      return absl::InvalidArgumentError("the request is malformed");
    }
    const bool known = request.service().empty() || services_.contains(request.service());
    if (watch) return Job{.broadcast = known ? &health_ : &unknown_service_health_};
    if (!known) return absl::NotFoundError("there is no such service");
    return ReplyWith(*health_.Newest());
  }

  absl::StatusOr<Job> AcceptReflection(const std::string& bytes) const {
    // The response repeats the request, and stays in memory until the client reads it.
    constexpr std::size_t kMaxBytes = 1024;
    ServerReflectionRequest request;
    if (bytes.size() > kMaxBytes || !request.ParseFromString(bytes)) {
      return absl::InvalidArgumentError("the request is malformed, or longer than 1,024 bytes");
    }
    return ReplyWith(Reflect(request, services_).SerializeAsString());
  }

  std::set<std::string> services_;
  Broadcast health_;
  Broadcast unknown_service_health_;
};

}  // namespace

class RpcServer::Impl {
 public:
  Impl(const std::vector<Method>& methods, const Streams& streams)
      : introspection_(methods, streams), streams_(streams) {
    RaiseDescriptorLimit();
    for (const Method& method : introspection_.Methods()) methods_.emplace(method.path, method);
    for (const Method& method : methods) methods_.emplace(method.path, method);
    workers_.try_emplace(Job::Queue::kMemory, 4096);
    workers_.try_emplace(Job::Queue::kStore, 64);
    workers_.try_emplace(Job::Queue::kChange, 64);

    grpc::ServerBuilder builder;
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(kMaxBytesInFlight));
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 2048);
    // A client's deadline could become a short gRPC timer, whose cost RpcCore::After explains. The
    // client cancels an overdue call itself.
    builder.AddChannelArgument(GRPC_ARG_ENABLE_DEADLINE_CHECKS, 0);
    core_.Start(builder);
    core_.AcceptCalls(std::bind_front(&Impl::OnCall, this));
  }

  ~Impl() {
    listener_.reset();
    core_.Stop([this] { calls_.clear(); });
  }

  absl::Status Listen(const std::filesystem::path& path, Listener::Access access, Quota quota) {
    ASSIGN_OR_RETURN(listener_, Listener::Start(loop_, path, access, quota,
                                                std::bind_front(&Impl::OnConnection, this)));
    return absl::OkStatus();
  }

  void SetServing() { introspection_.SetServing(); }

 private:
  using CallId = std::uint64_t;
  struct OpenCall {
    std::shared_ptr<ServerCall> call;
    uid_t user = 0;
    const Method* method = nullptr;  // Null for a call to one of `streams_`.
    Reply reply;                     // Set while a reply is being sent.
  };

  // Runs on the event loop. The methods after this one run on the core's thread.
  void OnConnection(Descriptor connection, uid_t user) {
    // Users who could kill the daemon anyway need no throttle.
    if (user != 0 && user != geteuid()) connection = throttle_.Wrap(std::move(connection), user);
    if (!connection) return;
    {
      const MutexLock lock(users_mutex_);
      users_["fd:" + std::to_string(connection.get())] = user;
    }
    grpc::AddInsecureChannelFromFd(core_.server(), connection.Release());
  }

  // If the connection has just closed and its descriptor was reused, this returns the wrong user.
  // That user then loses one turn in a queue, and nothing more.
  uid_t UserOf(const ServerCall& call) {
    const std::string connection = call.context.peer();
    const MutexLock lock(users_mutex_);
    return users_[connection];
  }

  void OnCall(const std::shared_ptr<ServerCall>& call) {
    const auto method = methods_.find(call->context.method());
    if (method == methods_.end() && !streams_.contains(call->context.method())) {
      call->Close(absl::UnimplementedError(""));
    }
    if (call->is_closed()) return TrimMemorySoon();
    const CallId id = ++last_id_;
    calls_[id] = {call, UserOf(*call), method == methods_.end() ? nullptr : &method->second};
    call->on_close = [this, id](const absl::Status& status) {
      if (!status.ok()) calls_.at(id).call->context.AddTrailingMetadata(kRefusalKey, "1");
      calls_.erase(id);
      TrimMemorySoon();
    };
    ReadRequest(id);
  }

  void ReadRequest(CallId id) {
    OpenCall& open = calls_.at(id);
    open.reply = nullptr;
    const auto timeout = core_.After(kRequestTimeout, [call = open.call] { call->Cancel(); });
    open.call->Read([this, id, timeout](const std::optional<std::string>& request) {
      core_.CancelTimer(timeout);
      if (calls_.contains(id)) OnRequest(id, request);
    });
  }

  void OnRequest(CallId id, const std::optional<std::string>& request) {
    const OpenCall& open = calls_.at(id);
    ServerCall& call = *open.call;
    if (!request) {
      return call.Close(open.method && open.method->is_bidirectional
                            ? absl::OkStatus()
                            : absl::InvalidArgumentError("the call has no request"));
    }
    if (!open.method) {
      return HasRoomForStream(open.user)
                 ? call.SendStream(streams_.at(call.context.method()), *request)
                 : call.Close(absl::UnavailableError("mapperd has too many readers; try again"));
    }
    absl::StatusOr<Job> job = open.method->accept(*request);
    if (!job.ok()) return call.Close(job.status());
    if (Broadcast* broadcast = job->broadcast) {
      return call.SendStream(
          [&](const std::string&, Stream::Wake wake) {
            return broadcast->Subscribe(std::move(wake));
          },
          *request);
    }
    if (job->queue == Job::Queue::kNone) return Answer(id, job->run());
    const auto work = [this, id, caller = call.weak_from_this(), run = std::move(job->run)] {
      if (!caller.expired()) core_.Post([this, id, reply = run()] { Answer(id, reply); });
    };
    if (!workers_.at(job->queue).Add(work, open.user)) {
      call.Close(absl::ResourceExhaustedError("mapperd has too many requests waiting; try again"));
    }
  }

  bool HasRoomForStream(uid_t user) const {
    int streams = 0;
    int streams_of_user = 0;
    for (const auto& [id, open] : calls_) {
      if (open.method || !open.call->has_stream()) continue;
      ++streams;
      if (open.user == user) ++streams_of_user;
    }
    return kStreamQuota.Admits(streams, streams_of_user);
  }

  void Answer(CallId id, const absl::StatusOr<Reply>& reply) {
    if (!calls_.contains(id)) return TrimMemorySoon();  // The client left while the job ran.
    OpenCall& open = calls_.at(id);
    ServerCall& call = *open.call;
    if (!reply.ok()) return call.Close(reply.status());
    open.reply = *reply;
    CancelOldestReaders();
    for (const std::string& message : **reply) call.Send(SharedBytes(*reply, &message));
    call.WhenSent([this, id, &call, reads_more = open.method->is_bidirectional] {
      reads_more ? ReadRequest(id) : call.Close(absl::OkStatus());
    });
  }

  // Keeps the newest kMaxBytesInFlight of unread replies, and cancels the calls that hold older
  // replies. A reply that several calls share counts once.
  void CancelOldestReaders() {
    absl::flat_hash_set<Reply::element_type*> kept;
    std::size_t kept_bytes = 0;
    for (auto entry = calls_.rbegin(); entry != calls_.rend(); ++entry) {
      const OpenCall& open = entry->second;
      if (!open.reply || kept.contains(open.reply.get())) continue;
      if (kept_bytes > kMaxBytesInFlight) {
        open.call->Cancel();
        continue;
      }
      kept.insert(open.reply.get());
      for (const std::string& message : *open.reply) kept_bytes += message.size();
    }
  }

  // Left alone, malloc keeps the memory that decoding a large map took.
  void TrimMemorySoon() {
    if (std::exchange(is_trim_scheduled_, true)) return;
    core_.After(kTrimDelay, [this] {
      is_trim_scheduled_ = false;
      malloc_trim(0);
    });
  }

  Introspection introspection_;
  const Streams streams_;
  std::map<std::string, Method> methods_;  // By path.

  RpcCore core_;
  std::map<CallId, OpenCall> calls_;  // Oldest first. A call is removed when it is closed.
  CallId last_id_ = 0;
  bool is_trim_scheduled_ = false;
  std::map<Job::Queue, TaskQueue> workers_;

  Mutex users_mutex_;
  // By gRPC's name for the connection.
  std::map<std::string, uid_t> users_ ABSL_GUARDED_BY(users_mutex_);

  EventLoop loop_;
  Throttle throttle_{loop_};
  std::unique_ptr<Listener> listener_;
};

RpcServer::RpcServer(const std::vector<Method>& methods, const Streams& streams)
    : impl_(std::make_unique<Impl>(methods, streams)) {}
RpcServer::~RpcServer() = default;

absl::Status RpcServer::Listen(const std::filesystem::path& path, Listener::Access access,
                               Quota quota) {
  return impl_->Listen(path, access, quota);
}
void RpcServer::SetServing() { impl_->SetServing(); }

}  // namespace mapperd
