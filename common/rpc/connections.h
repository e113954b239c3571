// Connections between nodes: gRPC streams of whole messages, over mutual TLS.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/rpc/stream.h"
#include "common/trust/credential.h"

namespace mapperd {

// Any thread may call it, and no call blocks. Idle links add no wake-up to the two a second of
// gRPC's timers. No listener may destroy it.
class Connections {
 public:
  static constexpr std::size_t kMaxBytesFromDialer = 4 << 20;
  static constexpr std::size_t kMaxBytesToDialer = 128 << 20;
  // Further ones are turned away. Most dialers only ask the way, and leave at once.
  static constexpr int kMostAccepted = 64;
  static constexpr std::size_t kMostReaders = 256;  // Of streams, beside those.

  struct Peer {
    Identity identity;
    std::string host;  // Its IP address, such that host + ":PORT" can be dialed.
    bool dialed_us = false;
  };
  // The user of links with other clusters, and the only one that hears of them. They take none of
  // the places above, so it must bound their number and their time itself. None of these may block.
  class Foreign {
   public:
    static constexpr std::size_t kMaxBytesToDialer = 1 << 20;

    virtual ~Foreign() = default;
    // With the links before any other call, and with null before they go.
    virtual void Attach(Connections* links) = 0;
    // In place of Credential::CheckPeer, on any thread.
    virtual absl::StatusOr<Identity> Judge(std::string_view certificate,
                                           std::optional<Time> now) const = 0;
    // As the first three listeners.
    virtual void OnOpen(ConnectionId link, const Peer& peer) = 0;
    virtual void OnMessage(ConnectionId link, std::string message) = 0;
    virtual void OnClose(ConnectionId link, const absl::Status& why) = 0;
  };
  // Called on one thread, in order, and must not block. A link that we dial gets on_open or not,
  // and then on_close. One that is accepted starts with on_open, once the peer is known to be of
  // this cluster. After Close(), a link may still cause calls that were on their way.
  struct Listeners {
    std::function<void(ConnectionId, Peer)> on_open;
    std::function<void(ConnectionId, std::string message)> on_message;
    std::function<void(ConnectionId, absl::Status why)> on_close;  // The message is for the admin.
    // The time to hold certificates against, if any can be trusted. Called on any thread.
    std::function<std::optional<Time>()> now;
    // May be empty. A dialer got no link, because either side refused the other. `why` is for the
    // admin. Strangers cause this at will, so limit what is logged.
    std::function<void(std::string host, absl::Status why)> on_refusal;
    // What any credential of the cluster may read. These calls are no links, and the listeners
    // above hear only of their refusals.
    Streams streams;
    Foreign* foreign = nullptr;  // With none, every other cluster is a stranger.
  };

  // Listens on "HOST:PORT", where port 0 is any, and the host "[::]" or none is every address. New
  // connections use the keyring's credential of that moment. Open ones stay open, unless it drops
  // the authority that vouched for the peer: such a link is closed in place of its next message.
  static absl::StatusOr<std::unique_ptr<Connections>> Start(const std::string& address,
                                                            const Keyring& keyring,
                                                            Listeners listeners);
  virtual ~Connections() = default;  // Closes every link at once. No listener is called afterwards.

  virtual std::uint16_t port() const = 0;

  // One attempt on a connection of its own, with no deadline but 20 s for TCP and TLS: Close() it
  // when it takes too long. It ends in PermissionDenied if either side refuses the other's
  // credential, and in ResourceExhausted if the peer has kMostAccepted links.
  virtual ConnectionId Dial(const std::string& address) = 0;
  virtual ConnectionId DialForeign(
      const std::string& address) = 0;  // Likewise, for Listeners::foreign.
  // Messages wait in order for the link to open and the peer to read. A link with more than
  // kMaxBytesToDialer waiting is closed. Unknown links are ignored.
  virtual void Send(ConnectionId link, std::shared_ptr<const std::string> message) = 0;
  // Gives what was sent a second to go out, and then ends the TCP connection too. This causes no
  // on_close here.
  virtual void Close(ConnectionId link) = 0;
};

}  // namespace mapperd
