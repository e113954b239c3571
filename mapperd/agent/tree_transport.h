// Links that carry the tree's messages, with their events on the node's own thread.
#pragma once

#include <map>
#include <mutex>

#include "common/rpc/connections.h"
#include "mapperd/agent/tree_codec.h"

namespace mapperd {

// For the thread that runs what is posted. A link that sends anything malformed or forged is
// closed.
class TreeTransport {
 public:
  using Post = std::function<void(std::function<void()>)>;
  // None is called for a link after its Close.
  struct Listeners {
    std::function<void(ConnectionId, const Connections::Peer&)> on_accepted;
    std::function<void(ConnectionId, Received)> on_received;
    std::function<void(ConnectionId, const std::string& why)> on_closed;
    std::function<std::optional<Time>()> now;  // As for Connections, like the next two.
    Streams streams;
    Connections::Foreign* foreign = nullptr;
  };

  // What has been posted must not run once the result is gone.
  static absl::StatusOr<std::unique_ptr<TreeTransport>> Start(const std::string& address,
                                                              const Keyring& keyring, Post post,
                                                              Listeners listeners);

  std::uint16_t port() const { return links_->port(); }
  ConnectionId Dial(const std::string& address);
  void Send(ConnectionId link, const Message& message);
  void Send(ConnectionId link, std::string bytes);
  void Close(ConnectionId link);

 private:
  TreeTransport(const Keyring& keyring, Post post, Listeners listeners)
      : keyring_(keyring), post_(std::move(post)), listeners_(std::move(listeners)) {}

  void Queue(ConnectionId link, std::string bytes);
  void LogRefusal(const std::string& host, const absl::Status& why);
  void Receive(ConnectionId link, const std::string& bytes);
  void Fail(ConnectionId link, const std::string& why);

  const Keyring& keyring_;
  const Post post_;
  const Listeners listeners_;
  std::map<ConnectionId, TreeCodec> wires_;
  std::mutex queued_mutex_;
  std::map<ConnectionId, std::size_t> queued_bytes_;  // Posted, and not yet read.
  Instant next_log_;                                  // The links' thread has it.
  std::unique_ptr<Connections> links_;
};

}  // namespace mapperd
