// A gRPC server on one unix socket, with the health and reflection services. It deals in serialized
// messages, and limits what each local user can take from the others.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/listener.h"
#include "common/rpc/stream.h"

namespace mapperd {

// The messages that answer a request. Calls that are given the same reply share its bytes.
using Reply = std::shared_ptr<const std::vector<std::string>>;

// The trailer that marks an error as the daemon's own, with a message meant for people. gRPC's
// errors lack it.
inline constexpr char kRefusalKey[] = "mapperd-refusal";

// How to answer one request.
struct Job {
  // Where `run` is called. Each queue has a thread, so slow work delays only work of its own kind.
  enum class Queue {
    kNone,    // On the server's own thread, so `run` must not block.
    kMemory,  // For answers from memory.
    kStore,   // For answers that read the store.
    kChange,  // For changes, which wait for a commit.
  };
  Queue queue = Queue::kNone;
  std::function<absl::StatusOr<Reply>()> run;
  Broadcast* broadcast = nullptr;  // If set, the call subscribes to it, and `run` is not used.
};

struct Method {
  std::string path;  // "/package.Service/Method".
  std::function<absl::StatusOr<Job>(const std::string& request)> accept;  // Must not block.
  bool is_bidirectional = false;  // Whether a call may send any number of requests, one at a time.
};

// No call holds a thread while it waits for its client, and no thread wakes while no client is
// active. A few seconds after a call has ended, the memory that it freed goes back to the system.
// Two servers share no thread, so load on one does not delay the other.
class RpcServer {
 public:
  static constexpr int kMaxRequestBytes = 1 << 20;
  static constexpr int kMaxCallsPerConnection = 16;

  explicit RpcServer(const std::vector<Method>& methods, const Streams& streams = {});
  // Removes the socket, cancels every call, and waits for the jobs that are running.
  ~RpcServer();

  // Starts serving. Call it once. Listener::Start explains the arguments.
  absl::Status Listen(const std::filesystem::path& path, Listener::Access access, Quota quota);

  // Changes the health service's answer from NOT_SERVING to SERVING. Any thread may call it.
  void SetServing();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace mapperd
