// A node of the test's own making, which says whatever it is given on real links.
#pragma once

#include <deque>
#include <mutex>

#include "common/rpc/connections.h"
#include "mapperd/agent/tree_codec.h"
#include "tools/sim/credentials.h"

namespace mapperd::test {

// Listens on loopback. Each call that waits throws if that takes too long.
class Peer {
 public:
  explicit Peer(const std::filesystem::path& credential);

  const Credential& credential() const { return *credential_; }
  std::string address() const;

  ConnectionId Dial(const std::string& address) { return links_->Dial(address); }
  ConnectionId Join(const std::string& address,
                    Protocols protocols = {});  // Dials, and asks to join.
  mapperd::Join Hello(Protocols protocols = {}) const;
  ConnectionId Accept();  // The next link that somebody dials, once its Join has come.
  Identity IdentityOf(ConnectionId link);

  void Send(ConnectionId link, const Message& message) {
    SendBytes(link, TreeCodec().Encode(message));
  }
  void SendBytes(ConnectionId link, std::string bytes);
  absl::StatusOr<std::string> Ask(ConnectionId link, ForwardedRequest::Kind kind,
                                  std::string request = "");

  // Skips messages of other kinds. Throws if the link closes first.
  template <typename Kind>
  Kind Await(ConnectionId link) {
    for (;;) {
      const Received received = Next(link);
      const Message* message = std::get_if<Message>(&received);
      if (message && std::holds_alternative<Kind>(*message)) return std::get<Kind>(*message);
    }
  }
  // Returns how many messages had come on the link and were not awaited.
  std::size_t AwaitClose(ConnectionId link);

 private:
  struct Link {
    std::optional<Identity> identity;
    std::deque<std::string> messages;
    std::optional<absl::Status> closed;
    TreeCodec wire;
  };

  void WaitFor(std::string_view what, const std::function<bool()>& condition);  // Under the lock.
  Received Next(ConnectionId link);

  const std::unique_ptr<Keyring> keyring_;
  const std::shared_ptr<const Credential> credential_;
  std::mutex mutex_;
  std::map<ConnectionId, Link> known_;
  std::deque<ConnectionId> accepted_;
  std::unique_ptr<Connections> links_;
};

}  // namespace mapperd::test
