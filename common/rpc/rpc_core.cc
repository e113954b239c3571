#include "common/rpc/rpc_core.h"

#include <grpc/grpc.h>

#include <future>

namespace mapperd {
namespace {

// The buffer shares the message's bytes, and keeps them alive for as long as gRPC needs them.
grpc::ByteBuffer ToBuffer(const SharedBytes& message) {
  const grpc::Slice slice(
      const_cast<char*>(message->data()), message->size(),
      [](void* owner) { delete static_cast<SharedBytes*>(owner); }, new SharedBytes(message));
  return {&slice, 1};
}

std::string TakeBytes(grpc::ByteBuffer& buffer) {
  std::string bytes;
  bytes.reserve(buffer.Length());
  if (std::vector<grpc::Slice> slices; buffer.Dump(&slices).ok()) {
    for (const grpc::Slice& slice : slices) {
      bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    }
  }
  buffer.Clear();
  return bytes;
}

}  // namespace

void RpcCore::Start(grpc::ServerBuilder& builder) {
  // Never undone, so that destroying the last server does not shut gRPC down. Once any write has
  // had to wait for its reader, that shutdown waits for a poll of ten seconds.
  grpc_init();
  // Bandwidth probes need timers, and their pings follow each message and wake both ends. They
  // also widen the window, which lets a client send megabytes that nobody has asked to read.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // A small compressed message could expand to any size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.RegisterAsyncGenericService(&service_);
  queue_ = builder.AddCompletionQueue();
  server_ = builder.BuildAndStart();
  thread_ = std::thread([this] { Run(); });
}

void RpcCore::AcceptCalls(CallHandler on_call) {
  on_call_ = std::move(on_call);
  Post([this] { RequestCall(); });
}

void RpcCore::Stop(const Task& last_task) {
  // The queue must not be shut down while anything can still start an operation on it.
  const auto stopped = std::make_shared<std::promise<void>>();
  Post([this, &last_task, stopped] {
    last_task();
    timers_.clear();
    const MutexLock lock(mutex_);
    is_stopping_ = true;
    stopped->set_value();
  });
  stopped->get_future().wait();
  if (server_) server_->Shutdown(gpr_time_0(GPR_CLOCK_MONOTONIC));
  queue_->Shutdown();
  thread_.join();
  server_.reset();
}

void RpcCore::Post(Task task) {
  const MutexLock lock(mutex_);
  if (is_stopping_) return;
  posted_.push_back(std::move(task));
  if (posted_.size() > 1) return;
  wake_.Set(queue_.get(), gpr_time_0(GPR_CLOCK_MONOTONIC), Tag([this](bool) { RunPostedTasks(); }));
}

RpcCore::TimerId RpcCore::After(Clock::duration delay, Task task) {
  const TimerId timer(Clock::now() + delay, ++last_timer_);
  timers_.emplace(timer, std::move(task));
  return timer;
}

void RpcCore::Run() {
  while (true) {
    void* tag = nullptr;
    bool ok = false;
    const auto event = queue_->AsyncNext(&tag, &ok, RunDueTimers());
    if (event == grpc::CompletionQueue::SHUTDOWN) return;
    if (event == grpc::CompletionQueue::TIMEOUT) continue;
    const std::unique_ptr<Completion> completion(static_cast<Completion*>(tag));
    (*completion)(ok);
  }
}

gpr_timespec RpcCore::RunDueTimers() {
  while (!timers_.empty()) {
    const std::chrono::nanoseconds left = timers_.begin()->first.first - Clock::now();
    if (left.count() > 0) return gpr_time_from_nanos(left.count(), GPR_TIMESPAN);
    timers_.extract(timers_.begin()).mapped()();
  }
  return gpr_inf_future(GPR_CLOCK_MONOTONIC);
}

void RpcCore::RunPostedTasks() {
  std::vector<Task> tasks;
  {
    const MutexLock lock(mutex_);
    tasks.swap(posted_);
  }
  for (const Task& task : tasks) {
    if (!is_stopping_) task();
  }
}

void RpcCore::RequestCall() {
  const auto call = std::make_shared<ServerCall>(*this);
  void* done_tag = Tag([call](bool) { call->OnDone(); });
  call->context.AsyncNotifyWhenDone(done_tag);
  // Unlike a Tag, this completion must also run during Stop. The queue never returns `done_tag` for
  // a call that has not started, so nothing else would free it.
  auto* start_tag = new Completion([this, call, done_tag](bool started) {
    if (!started) delete static_cast<Completion*>(done_tag);
    if (is_stopping_) return;
    RequestCall();
    if (started) on_call_(call);
  });
  service_.RequestCall(&call->context, &call->rpc, queue_.get(), queue_.get(), start_tag);
}

void Call::Read(std::function<void(std::optional<std::string>)> then) {
  StartRead(&inbox_, core_.Tag([self = shared_from_this(), then = std::move(then)](bool ok) {
    then(ok ? std::optional(TakeBytes(self->inbox_)) : std::nullopt);
  }));
}

void Call::Send(SharedBytes message) {
  if (is_closed()) return;
  unsent_bytes_ += message->size();
  outbox_.push_back(std::move(message));
  WriteNext();
}

void Call::SendStream(const OpenStream& open, const std::string& request) {
  if (is_closed()) return;
  absl::StatusOr<std::unique_ptr<Stream>> stream = open(request, [this] { Wake(); });
  if (!stream.ok()) return Close(stream.status());
  stream_ = *std::move(stream);
  WriteNext();
}

// Runs on any thread, possibly under a lock that the stream's destructor takes. That is why it must
// not hold a strong pointer, which could turn out to be the last.
void Call::Wake() {
  if (is_wake_posted_.exchange(true)) return;
  core_.Post([weak = weak_from_this()] {
    if (const std::shared_ptr<Call> self = weak.lock()) {
      self->is_wake_posted_ = false;
      self->WriteNext();
    }
  });
}

void Call::WhenSent(RpcCore::Task then) {
  when_sent_ = std::move(then);
  WriteNext();
}

void Call::DropUnsent() {
  outbox_.clear();
  unsent_bytes_ = 0;
}

void Call::Close(const absl::Status& status) {
  if (is_closed()) return;
  const std::shared_ptr<Call> self = shared_from_this();  // The hook may drop its owner's pointer.
  close_status_ = status;
  stream_.reset();
  if (on_close) on_close(status);
  WriteNext();
}

void Call::WriteNext() {
  if (is_writable_ && before_write && (stream_ || !outbox_.empty())) before_write();
  if (!is_writable_) return;
  SharedBytes message;
  if (!outbox_.empty()) {
    message = std::move(outbox_.front());
    outbox_.pop_front();
    unsent_bytes_ -= message->size();
  } else if (stream_) {
    absl::StatusOr<SharedBytes> next = stream_->Next();
    if (!next.ok()) return Close(next.status());
    message = *std::move(next);
  }
  if (message) {
    is_writable_ = false;
    StartWrite(ToBuffer(message), core_.Tag([self = shared_from_this()](bool written) {
      self->is_writable_ = written;  // If the write has failed, reading fails too.
      self->WriteNext();
    }));
  } else if (close_status_) {
    is_writable_ = false;
    EndOutput(*close_status_, core_.Tag([self = shared_from_this()](bool) {}));
  } else if (when_sent_) {
    std::exchange(when_sent_, nullptr)();
  }
}

void ServerCall::OnDone() {
  is_writable_ = false;
  DropUnsent();
  Close(absl::CancelledError());
}

}  // namespace mapperd
