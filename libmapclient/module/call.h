// One gRPC call to a daemon, on a connection of its own. It uses gRPC's C core and exchanges
// serialized messages, so it needs no protobuf.
#pragma once

#include <grpc/grpc.h>

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "common/trust/credential.h"
#include "libmapclient/src/module.h"

namespace mapclient {

// The daemon to call, and the credential to present.
struct Target {
  // Returns MAPC_ERR_INVALID for a malformed address, and MAPC_ERR_CREDENTIAL for a credential that
  // is missing or cannot be read.
  static mapc_status Parse(const RemoteDaemon& daemon, Target& target);

  std::string uri;
  std::shared_ptr<mapperd::Keyring> keyring;  // Null for a unix socket.
};

template <auto Release>
struct Releaser {
  void operator()(auto* object) const { Release(object); }
};
template <typename T, auto Release>
using Owned = std::unique_ptr<T, Releaser<Release>>;

// Use it from one thread, after grpc_init(). That thread must have all signals blocked, since
// gRPC's own threads inherit its mask. Every wait ends at once when `stop` is requested.
class Call {
 public:
  static constexpr int kMaxMessageBytes = 1 << 20;
  static constexpr std::chrono::seconds kStepTimeout{20};

  Call(const Target& target, const char* path, std::stop_token stop);
  ~Call();  // Closes the connection.

  // Connects and sends `request`. Over TLS, it first checks that the daemon belongs to the
  // credential's cluster. Returns false on failure.
  bool Start(std::string_view request);

  // Returns the next message, or nothing once the call has ended or timed out.
  enum class Wait { kWithTimeout, kForEver };
  std::optional<std::string> Receive(Wait wait);

  // Returns why Start() or Receive() failed. That is MAPC_OK if the daemon ended the call without
  // an error, and otherwise MAPC_ERR_REMOTE, MAPC_ERR_CREDENTIAL or MAPC_ERR_DAMAGED.
  mapc_status Finish();

  // Whether a TLS handshake took place, which costs the daemon milliseconds.
  bool did_handshake() const { return did_handshake_; }

 private:
  static void DestroyQueue(grpc_completion_queue* queue);
  void Cancel();
  bool Run(std::span<const grpc_op> steps, Wait wait = Wait::kWithTimeout);
  bool IsOfOurCluster();

  const std::shared_ptr<const mapperd::Credential> credential_;
  const Owned<grpc_completion_queue, DestroyQueue> queue_;
  const Owned<grpc_channel, grpc_channel_destroy> channel_;
  const Owned<grpc_call, grpc_call_unref> call_;
  const std::stop_callback<std::function<void()>> on_stop_;
  grpc_metadata_array headers_{};
  grpc_metadata_array trailers_{};
  bool did_handshake_ = false;
  bool is_untrusted_ = false;
};

}  // namespace mapclient
