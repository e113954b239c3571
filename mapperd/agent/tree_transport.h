// Carries the agent tree's messages over Connections. It encodes and decodes them, and moves every
// event to the agent's thread.
#pragma once

#include <map>

#include "common/base/clock.h"
#include "common/base/mutex.h"
#include "common/rpc/connections.h"
#include "mapperd/agent/tree_codec.h"

namespace mapperd {

// For use on the thread that runs the posted tasks. A connection that sends a malformed or forged
// message is closed.
class TreeTransport {
 public:
  using Post = std::function<void(std::function<void()>)>;
  struct Listeners {
    // These three run as posted tasks, and never for a connection that was passed to Close.
    std::function<void(ConnectionId, const Connections::Peer&)> on_accepted;
    std::function<void(ConnectionId, Received)> on_received;
    std::function<void(ConnectionId, const std::string& why)> on_closed;
    // These three are passed on to Connections::Listeners.
    std::function<std::optional<Time>()> now;
    Streams streams;
    Connections::PeerClusterHandler* peer_clusters = nullptr;
  };

  // The caller must not run any posted task after destroying the transport.
  TreeTransport(const Keyring& keyring, Post post, Listeners listeners)
      : keyring_(keyring), post_(std::move(post)), listeners_(std::move(listeners)) {}

  // Listens on `address`. Call no other method unless this has succeeded.
  absl::Status Start(const std::string& address);

  std::uint16_t port() const { return connections_->port(); }
  ConnectionId Dial(const std::string& address);
  void Send(ConnectionId id, const Message& message);
  void Send(ConnectionId id, std::string bytes);
  void Close(ConnectionId id);

 private:
  // These two run on the thread of `connections_`.
  void Enqueue(ConnectionId id, std::string bytes);
  void LogRefusal(const std::string& host, const absl::Status& why);

  void Receive(ConnectionId id, const std::string& bytes);
  void Fail(ConnectionId id, const std::string& why);

  const Keyring& keyring_;
  const Post post_;
  const Listeners listeners_;
  std::map<ConnectionId, TreeCodec> codecs_;  // One for each connection that is in use.
  Mutex mutex_;
  // The bytes that have been posted, and not yet decoded.
  std::map<ConnectionId, std::size_t> queued_bytes_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point next_log_;  // Only LogRefusal uses it.
  std::unique_ptr<Connections> connections_;
};

}  // namespace mapperd
