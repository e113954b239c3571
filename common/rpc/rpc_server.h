// One gRPC server, with health and reflection, that deals in serialized messages. A single thread
// drives all its calls and never blocks, so a client that stops reading holds no thread. No thread
// of its own wakes while no client asks for anything.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/files.h"
#include "common/rpc/stream.h"

namespace mapperd {

// The messages that answer a call. Calls that are given the same reply share its bytes.
using Reply = std::shared_ptr<const std::vector<std::string>>;

// A trailer that tells an error of the daemon's, whose message is for people, from one of gRPC's.
inline constexpr char kRefusalKey[] = "mapperd-refusal";

class Broadcast;

// What a request asks for.
struct Job {
  // Each lane has a thread, so that slow work delays only its own kind.
  enum class Lane {
    kPresent,  // Answered from memory.
    kPast,     // Reads the store.
    kChange,   // Waits for a commit.
    kAtOnce,   // Has no thread, so it must not block.
    kWatch     // Has no `run`: the call gets the last broadcast and all that follow.
  };
  Lane lane = Lane::kPresent;
  std::function<absl::StatusOr<Reply>()> run;
  const Broadcast* feed = nullptr;  // What to watch in place of the broadcasts.
};

struct Method {
  std::string path;  // "/package.Service/Method".
  std::function<absl::StatusOr<Job>(const std::string& request)> accept;  // Must not block.
  bool converses = false;  // It answers any number of requests in turn, and not just one.
  OpenStream open;         // If set, it takes the place of `accept`.
};

// A few seconds after a call has ended, the memory that it freed goes back to the system.
class RpcServer {
 public:
  static constexpr int kMaxRequestBytes = 1 << 20;
  static constexpr int kMaxCallsPerConnection = 16;
  // A watcher that falls further behind than this skips to the newest broadcast.
  static constexpr std::size_t kBroadcastsKept = 64;

  // `services` holds the methods of each service. Health says NOT_SERVING until SetServing.
  explicit RpcServer(std::vector<std::vector<Method>> services, const Streams& streams = {});
  ~RpcServer();  // Cancels every call, and waits for the jobs that are running.

  // Any thread may call these, and none of them blocks.
  void Serve(Descriptor connection);
  void Broadcast(const std::string& message);
  void SetServing();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace mapperd
