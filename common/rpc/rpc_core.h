// The gRPC machinery under both RpcServer (the unix sockets) and Connections (TCP with TLS): a
// server, its completion queue and thread, and the reading and writing of calls. Those two classes
// decide whom to admit and what to answer. Only they include this header, since gRPC's headers are
// slow to compile.
#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <deque>
#include <optional>
#include <thread>

#include "common/base/clock.h"
#include "common/base/mutex.h"
#include "common/rpc/stream.h"

namespace mapperd {

class ServerCall;

// One thread drives all calls and never blocks, so a client that stops reading holds no thread. The
// thread sleeps while there is no traffic and no timer is due.
class RpcCore {
 public:
  using Task = std::function<void()>;
  using CallHandler = std::function<void(const std::shared_ptr<ServerCall>&)>;
  using TimerId = std::pair<Clock::time_point, std::uint64_t>;

  // Builds the server, with the options that all our servers share, and starts the thread.
  void Start(grpc::ServerBuilder& builder);
  // From now on, passes each incoming call to `on_call`, on the thread. Until then, calls wait.
  void AcceptCalls(CallHandler on_call);
  // Runs `last_task` on the thread, cancels the incoming calls, and joins the thread. No task,
  // timer or callback runs after `last_task`, which must cancel the outgoing calls and drop every
  // pointer to a call. Call this once, before the destructor.
  void Stop(const Task& last_task);

  grpc::Server* server() const { return server_.get(); }  // Null if gRPC refused the builder.
  grpc::CompletionQueue* queue() const { return queue_.get(); }

  // Runs `task` on the thread, in the order of posting. Any thread may call it, even after Stop.
  void Post(Task task);

  // The methods below are for the core's thread only.

  // Runs `task` after `delay`. Use this and not a grpc::Alarm. gRPC keeps its timers in up to 32
  // shards, which wake together once a second. A timer of under three seconds puts its shard out of
  // step permanently, and that costs an idle daemon one more wake-up every second.
  TimerId After(Clock::duration delay, Task task);
  void CancelTimer(TimerId timer) { timers_.erase(timer); }  // The timer may have run already.

  // Returns the tag for one gRPC operation. `callback(bool ok)` runs when the operation completes.
  template <typename Callback>
  void* Tag(Callback callback) {
    return new Completion([this, callback = std::move(callback)](bool ok) {
      if (!is_stopping_) callback(ok);
    });
  }

 private:
  using Completion = std::function<void(bool ok)>;  // Every tag in the queue points to one.

  void Run();
  gpr_timespec RunDueTimers();  // Returns the deadline of the next timer.
  void RunPostedTasks();
  void RequestCall();

  CallHandler on_call_;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::map<TimerId, Task> timers_;
  std::uint64_t last_timer_ = 0;

  Mutex mutex_;
  std::vector<Task> posted_ ABSL_GUARDED_BY(mutex_);
  // Set, with a deadline in the past, while tasks are waiting. Such an alarm needs no gRPC timer.
  grpc::Alarm wake_ ABSL_GUARDED_BY(mutex_);
  // The core's thread sets this under `mutex_`, and reads it without the lock.
  bool is_stopping_ = false;
  std::thread thread_;
};

// One end of a gRPC call. On the wire every kind of method is a stream of messages in each
// direction, so this one class carries them all. For the core's thread only. A pending operation
// keeps the call alive.
class Call : public std::enable_shared_from_this<Call> {
 public:
  virtual ~Call() = default;

  // Reads one message. `then` gets nothing once the other end has finished sending, or is gone.
  void Read(std::function<void(std::optional<std::string>)> then);

  // Queues `message`. Messages are written in order, one at a time.
  void Send(SharedBytes message);
  // Sends the messages of a stream until the call is closed. If the stream fails, or cannot be
  // opened, its error closes the call.
  void SendStream(const OpenStream& open, const std::string& request);
  // Calls `then` once every queued message has been written, unless the call is closed first.
  void WhenSent(RpcCore::Task then);
  void DropUnsent();

  // Ends the output once the queued messages have been written. A server sends `status`. After the
  // first Close, further calls of Close and Send do nothing.
  void Close(const absl::Status& status);
  // Aborts the call at once. Pending operations fail.
  virtual void Cancel() = 0;

  bool is_closed() const { return close_status_.has_value(); }
  bool has_stream() const { return stream_ != nullptr; }
  bool has_unsent() const { return !outbox_.empty(); }
  std::size_t unsent_bytes() const { return unsent_bytes_; }

  // Optional hooks. Neither may hold a shared_ptr to the call.
  std::function<void()> before_write;  // May drop the unsent messages, and may close the call.
  std::function<void(const absl::Status&)> on_close;  // Called by the first Close.

 protected:
  Call(RpcCore& core, bool is_writable) : core_(core), is_writable_(is_writable) {}

  // Starts the next write, if there is one and none is pending.
  void WriteNext();

  RpcCore& core_;
  bool is_writable_;  // False while a write is pending, and after the output has ended or failed.

 private:
  virtual void StartRead(grpc::ByteBuffer* buffer, void* tag) = 0;
  virtual void StartWrite(const grpc::ByteBuffer& buffer, void* tag) = 0;
  virtual void EndOutput(const absl::Status& status, void* tag) = 0;
  void Wake();

  grpc::ByteBuffer inbox_;
  std::deque<SharedBytes> outbox_;
  std::size_t unsent_bytes_ = 0;  // In `outbox_`.
  RpcCore::Task when_sent_;
  std::optional<absl::Status> close_status_;
  std::atomic<bool> is_wake_posted_ = false;
  std::unique_ptr<Stream> stream_;  // Last, because it calls Wake until it is destroyed.
};

// An incoming call. The core closes it when the client cancels or disconnects.
class ServerCall final : public Call {
 public:
  explicit ServerCall(RpcCore& core) : Call(core, true) {}

  void Cancel() override { context.TryCancel(); }

  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter rpc{&context};

 private:
  friend class RpcCore;

  void OnDone();
  void StartRead(grpc::ByteBuffer* buffer, void* tag) override { rpc.Read(buffer, tag); }
  void StartWrite(const grpc::ByteBuffer& buffer, void* tag) override { rpc.Write(buffer, tag); }
  void EndOutput(const absl::Status& status, void* tag) override {
    rpc.Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())}, tag);
  }
};

// An outgoing call. Its owner starts `rpc` and finishes it. Messages wait until StartWriting.
class ClientCall final : public Call {
 public:
  explicit ClientCall(RpcCore& core) : Call(core, false) {}

  void StartWriting() {
    is_writable_ = true;
    WriteNext();
  }
  void Cancel() override { context.TryCancel(); }

  grpc::ClientContext context;  // Keeps the channel, and thus the TCP connection, open.
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> rpc;
  grpc::Status final_status;

 private:
  void StartRead(grpc::ByteBuffer* buffer, void* tag) override { rpc->Read(buffer, tag); }
  void StartWrite(const grpc::ByteBuffer& buffer, void* tag) override { rpc->Write(buffer, tag); }
  void EndOutput(const absl::Status& /*status*/, void* tag) override { rpc->WritesDone(tag); }
};

}  // namespace mapperd
