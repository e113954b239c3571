// Accepts the TCP connections of Connections, and closes those that should not stay. gRPC's own
// listener cannot do this job: it holds any number of unauthenticated clients for as long as they
// like, and it stops accepting permanently after one EMFILE.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/base/listener.h"

namespace mapperd {

struct TcpAddress {
  std::string host;  // An IP address. An IPv6 address is in brackets.
  std::string port;

  // Parses gRPC's name for the other end of a call, such as "ipv6:%5B::1%5D:7473".
  static TcpAddress FromUri(std::string_view uri);
};

// A connection is temporary from when it is accepted until Keep, and again after Release. Temporary
// connections are limited in number and in lifetime. Any thread may call any method. The acceptor's
// thread sleeps while no connection is temporary.
class TcpAcceptor {
 public:
  static constexpr int kMaxTemporary = 64;  // Further clients wait in the kernel's backlog.
  // The time that a client has for the TLS handshake and for starting its call.
  static constexpr std::chrono::seconds kHandshakeTimeout{10};
  // Replaces kHandshakeTimeout while other clients are waiting in the backlog.
  static constexpr std::chrono::seconds kBusyHandshakeTimeout{2};
  // The time that a closing connection has to send its last bytes.
  static constexpr std::chrono::seconds kCloseTimeout{1};
  // Either end gives up on a connection whose pending bytes have not moved for this long.
  static constexpr std::chrono::milliseconds kStallTimeout = std::chrono::seconds(30);

  enum class SocketId : std::uint64_t {};
  // Gets each connection as a non-blocking descriptor, on the acceptor's thread.
  using Handler = std::function<void(Descriptor)>;

  // Listens on "HOST:PORT".
  static absl::StatusOr<std::unique_ptr<TcpAcceptor>> Open(const std::string& address,
                                                           Handler on_connection);
  ~TcpAcceptor();  // Shuts every connection down.

  std::uint16_t port() const { return port_; }

  // Lets the connection from `client` stay open. Succeeds only once for each connection.
  std::optional<SocketId> Keep(const TcpAddress& client);
  // Shuts a kept connection down after kCloseTimeout.
  void Release(SocketId id);

 private:
  struct Connection {
    // Shutting the socket down makes gRPC close its own descriptor too.
    ~Connection();

    // A duplicate of gRPC's descriptor, whose number gRPC could close and reuse at any time.
    Descriptor socket;
    EventLoop::Source hang_up_watch;
    TcpAddress client;
    bool was_kept = false;
    // Both are kNever unless the connection is temporary.
    Clock::time_point expires_at;
    Clock::time_point evictable_at;  // From then on, it may be closed to make room for a client.
  };

  TcpAcceptor(Descriptor socket, Handler on_connection);

  // These run on the loop.
  bool MakeRoom();
  void OnConnection(Descriptor socket);
  void Forget(SocketId id);
  void CloseExpired();

  const Handler on_connection_;
  const std::uint16_t port_;
  EventLoop loop_;
  Descriptor spare_;  // Reserves a descriptor number for the next connection's duplicate.
  EventLoop::Source expiry_timer_;
  std::optional<Acceptor> acceptor_;

  Mutex mutex_;
  // Only the loop adds and removes entries.
  std::map<SocketId, Connection> connections_ ABSL_GUARDED_BY(mutex_);
  std::uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace mapperd
