// Connections between nodes: gRPC streams of whole messages, over mutual TLS. Each connection is
// one call on a TCP connection of its own. The same port serves Streams and peer clusters.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/rpc/stream.h"
#include "common/trust/credential.h"

namespace mapperd {

// Any thread may call any method, and no method blocks. gRPC's own timers wake the process twice a
// second, and idle connections add no further wake-ups. A callback must not destroy the
// Connections.
class Connections {
 public:
  // The largest message in each direction.
  static constexpr std::size_t kMaxBytesFromDialer = 4 << 20;
  static constexpr std::size_t kMaxBytesToDialer = 128 << 20;
  // Incoming connections from this cluster beyond this number are refused. Most dialers only ask
  // where to join the tree, and then leave at once.
  static constexpr int kMaxAccepted = 64;
  static constexpr std::size_t kMaxReaders = 256;  // Calls to Streams. Not part of kMaxAccepted.

  // The other end of a connection.
  struct Peer {
    Identity identity;
    std::string host;  // An IP address, in a form such that host + ":PORT" can be dialed.
    bool dialed_us = false;
  };

  // Gets the events of all connections with peer clusters, in place of the Listeners. These
  // connections do not count against kMaxAccepted, so the handler must limit their number and
  // lifetime itself. No method may block.
  class PeerClusterHandler {
   public:
    static constexpr std::size_t kMaxBytesToDialer = 1 << 20;

    virtual ~PeerClusterHandler() = default;
    // Called before any other method, and again with null before `connections` is destroyed.
    virtual void Attach(Connections* connections) = 0;
    // Takes the place of Credential::CheckPeer. Called on any thread.
    virtual absl::StatusOr<Identity> CheckCertificate(std::string_view certificate,
                                                      std::optional<Time> now) const = 0;
    // These follow the rules of on_open, on_message and on_close in Listeners.
    virtual void OnOpen(ConnectionId id, const Peer& peer) = 0;
    virtual void OnMessage(ConnectionId id, std::string message) = 0;
    virtual void OnClose(ConnectionId id, const absl::Status& why) = 0;
  };

  // The callbacks must not block. Except for `now`, they run in order on one thread.
  //
  // A connection that we dial gets on_open if it succeeds, and on_close in any case. An incoming
  // connection starts with on_open, once the peer has proved that it belongs to this cluster. After
  // Close(), callbacks that were already under way may still arrive.
  struct Listeners {
    std::function<void(ConnectionId, Peer)> on_open;
    std::function<void(ConnectionId, std::string message)> on_message;
    std::function<void(ConnectionId, absl::Status why)> on_close;  // The message is for the admin.
    // Returns the time against which certificates' dates are checked, or nothing if no clock can be
    // trusted. Called on any thread.
    std::function<std::optional<Time>()> now;
    // Optional. Reports an incoming call on which either end refused the other's certificate. `why`
    // is for the admin. Anybody can cause this at will, so rate-limit any logging.
    std::function<void(std::string host, absl::Status why)> on_refusal;
    // Served to any credential of the cluster. Of the callbacks, only on_refusal sees these calls.
    Streams streams;
    PeerClusterHandler* peer_clusters = nullptr;  // If null, every other cluster is refused.
  };

  // Listens on "HOST:PORT". Port 0 picks a free port. The host "[::]", or an empty host, means
  // every address.
  //
  // A new connection uses the keyring's current credential. An open connection survives a change of
  // credential, unless the new credential drops the authority that signed the peer's certificate.
  // In that case the connection is closed before its next message is sent or delivered.
  static absl::StatusOr<std::unique_ptr<Connections>> Start(const std::string& address,
                                                            const Keyring& keyring,
                                                            Listeners listeners);
  ~Connections();  // Closes every connection at once. No callback runs afterwards.

  std::uint16_t port() const;

  // Makes one attempt to connect. The only timeout is 20 s for TCP and TLS, so call Close() if the
  // attempt takes too long. The attempt ends in PermissionDenied if either end refuses the other's
  // credential, and in ResourceExhausted if the peer already has kMaxAccepted connections.
  ConnectionId Dial(const std::string& address);
  // Like Dial, but to a peer cluster. The events go to the PeerClusterHandler.
  ConnectionId DialPeerCluster(const std::string& address);
  // Messages wait in order until the connection is open and the peer reads them. A connection with
  // more than kMaxBytesToDialer waiting is closed. An unknown id is ignored.
  void Send(ConnectionId id, SharedBytes message);
  // Gives the waiting messages one second to go out, and then closes the TCP connection. This end
  // gets no on_close.
  void Close(ConnectionId id);

 private:
  class Impl;
  explicit Connections(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace mapperd
