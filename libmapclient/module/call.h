// One gRPC call to a daemon, on a connection of its own, in serialized messages.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "common/trust/credential.h"
#include "libmapclient/src/module.h"

namespace mapclient {

// Whom to call, and as who.
struct Target {
  // MAPC_ERR_INVALID, MAPC_ERR_CREDENTIAL
  static mapc_status Parse(const RemoteDaemon& daemon, Target& target);

  std::string uri;
  std::shared_ptr<mapperd::Keyring> keyring;  // Null for a unix socket.
};

// For one thread, which must have all signals blocked, since gRPC's threads inherit that. Every
// wait ends at once when `stop` is requested.
class Call {
 public:
  static constexpr int kMostMessageBytes = 1 << 20;
  static constexpr std::chrono::seconds kPatience{20};  // For any one step that is due.

  static std::unique_ptr<Call> Create(const Target& target, const char* path, std::stop_token stop);
  virtual ~Call() = default;  // Ends the connection.

  // Connects, and sends `request` if the daemon is of the credential's cluster.
  virtual bool Start(std::string_view request) = 0;

  enum class Wait { kWhileDue, kForEver };
  virtual std::optional<std::string> Receive(Wait wait) = 0;

  // Why one of those failed: MAPC_OK if the daemon ended the call with no complaint, or else
  // MAPC_ERR_REMOTE, MAPC_ERR_CREDENTIAL or MAPC_ERR_DAMAGED.
  virtual mapc_status Finish() = 0;

  virtual bool has_shaken_hands() const = 0;  // Over TLS, which costs the daemon milliseconds.
};

}  // namespace mapclient
