// A node of the agent tree that the test controls. It sends whatever messages it is given, over
// real connections.
#pragma once

#include <deque>

#include "common/base/mutex.h"
#include "common/rpc/connections.h"
#include "mapperd/agent/tree_codec.h"
#include "tools/sim/credentials.h"

namespace mapperd::test {

// Listens on loopback. A call that waits throws on a timeout.
class ScriptedNode {
 public:
  explicit ScriptedNode(const std::filesystem::path& credential);

  const Credential& credential() const { return *credential_; }
  std::string address() const;

  ConnectionId Dial(const std::string& address) { return connections_->Dial(address); }
  // Dials `address`, and sends a Join.
  ConnectionId Join(const std::string& address, Protocols protocols = {});
  mapperd::Join JoinMessage(Protocols protocols = {}) const;
  // Waits until another node dials this one and sends a Join.
  ConnectionId Accept();
  Identity IdentityOf(ConnectionId connection);

  void Send(ConnectionId connection, const Message& message) {
    SendBytes(connection, TreeCodec().Encode(message));
  }
  void SendBytes(ConnectionId connection, std::string bytes);
  absl::StatusOr<std::string> Ask(ConnectionId connection, ForwardedRequest::Kind kind,
                                  std::string request = "");

  // Skips messages of other kinds. Throws if the connection closes first.
  template <typename Kind>
  Kind Await(ConnectionId connection) {
    for (;;) {
      const Received received = Next(connection);
      const Message* message = std::get_if<Message>(&received);
      if (message && std::holds_alternative<Kind>(*message)) return std::get<Kind>(*message);
    }
  }
  // Returns how many received messages were never read.
  std::size_t AwaitClose(ConnectionId connection);

 private:
  struct Connection {
    std::optional<Identity> identity;
    std::deque<std::string> messages;
    std::optional<absl::Status> closed;
    TreeCodec codec;
  };

  // Calls `condition` with mutex_ held.
  void WaitFor(std::string_view what, const std::function<bool()>& condition);
  Received Next(ConnectionId connection);

  const std::unique_ptr<Keyring> keyring_;
  const std::shared_ptr<const Credential> credential_;
  Mutex mutex_;
  std::map<ConnectionId, Connection> known_ ABSL_GUARDED_BY(mutex_);
  std::deque<ConnectionId> accepted_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Connections> connections_;
};

}  // namespace mapperd::test
