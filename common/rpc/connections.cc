#include "common/rpc/connections.h"

#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>

#include "common/rpc/rpc_core.h"
#include "common/rpc/tcp_acceptor.h"
#include "common/rpc/tls_setup.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr char kTreePath[] = "/mapperd.v1.Tree/Link";
constexpr char kPeerClusterPath[] = "/mapperd.v1.Embassy/Ask";
// The header with which a server says that it has admitted the call.
constexpr char kWelcomeHeader[] = "mapperd-welcome";
constexpr std::size_t kMaxCauseBytes = 400;  // Of a cause that the other end may have written.

absl::Status Refusal(std::string_view who, absl::string_view cause) {
  return absl::PermissionDeniedError(
      fmt::format("{}: {}", who, Printable(std::string(cause.substr(0, kMaxCauseBytes)))));
}
absl::Status WeRefuse(absl::string_view cause) { return Refusal("we refuse the peer", cause); }
absl::Status PeerRefuses(absl::string_view cause) { return Refusal("the peer refuses us", cause); }
absl::Status ClosedByPeer() {
  return absl::UnavailableError("the peer closed the connection, or died");
}

struct Connection {
  enum class Kind { kTree, kPeerCluster, kReader };

  ConnectionId id{};
  Kind kind = Kind::kTree;
  bool is_incoming = false;
  std::shared_ptr<Call> call;

  // Who the other end is. For an outgoing connection, gRPC may set these three on another thread,
  // before it sends the call's headers.
  std::string certificate;
  std::shared_ptr<const Credential> checked_with;
  absl::StatusOr<Identity> identity = absl::UnknownError("not checked yet");

  bool is_open = false;
  // The user gets no more callbacks, though the call may still be finishing.
  bool is_ended = false;
  RpcCore::TimerId close_timer;
};
using ConnectionPtr = std::shared_ptr<Connection>;
using enum Connection::Kind;

// Explains to the admin why an outgoing connection has ended.
absl::Status ExplainEnd(const Connection& connection, const grpc::Status& status) {
  if (connection.checked_with && !connection.identity.ok()) {
    return WeRefuse(connection.identity.status().message());
  }
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  const std::string cause = status.error_message().substr(0, kMaxCauseBytes);
  if (code == absl::StatusCode::kPermissionDenied) return PeerRefuses(cause);
  if (status.ok() || (connection.is_open && code == absl::StatusCode::kUnavailable)) {
    return ClosedByPeer();
  }
  // gRPC wraps the cause in "failed to connect to all addresses; last error: UNKNOWN: ".
  constexpr std::string_view kLastError = "last error: ";
  const std::size_t last = cause.find(kLastError);
  const std::size_t start = last == cause.npos ? last : cause.find(' ', last + kLastError.size());
  return {code, Printable(cause.substr(start + 1))};
}

}  // namespace

class Connections::Impl {
 public:
  Impl(const Keyring& keyring, Listeners listeners)
      : keyring_(keyring), listeners_(std::move(listeners)), tls_(ServerTls(keyring)) {
    grpc::ServerBuilder builder;
    ConfigureServer(builder, memory_quota_);
    grpc_acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, tls_);
    core_.Start(builder);
  }

  ~Impl() {
    core_.Stop([this] {
      tcp_.reset();
      for (const auto& [id, connection] : connections_) {
        if (!connection->is_incoming) connection->call->Cancel();
      }
      connections_.clear();
    });
  }

  // Opens the port. Calls are handled only once Serve has been called too.
  absl::Status Listen(const std::string& address) {
    if (!core_.server()) return absl::InternalError("gRPC cannot serve with this credential");
    ASSIGN_OR_RETURN(
        tcp_, TcpAcceptor::Open(address, [this](Descriptor socket) {
          grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters added;
          added.fd = socket.Release();
          grpc_acceptor_->HandleNewConnection(&added);
        }));
    port_ = tcp_->port();
    return absl::OkStatus();
  }

  void Attach(Connections* owner) const {
    if (listeners_.peer_clusters) listeners_.peer_clusters->Attach(owner);
  }
  void Serve() { core_.AcceptCalls(std::bind_front(&Impl::OnCall, this)); }
  std::uint16_t port() const { return port_; }

  ConnectionId Dial(Connection::Kind kind, const std::string& address) {
    const ConnectionId id{++last_id_};
    if (!listeners_.peer_clusters) kind = kTree;
    core_.Post([=, this] { Connect(id, kind, address); });
    return id;
  }

  void Send(ConnectionId id, SharedBytes message) {
    core_.Post([this, id, message = std::move(message)] {
      if (Connection* connection = Find(id)) Enqueue(*connection, message);
    });
  }

  void Close(ConnectionId id) {
    core_.Post([this, id] {
      if (Connection* connection = Find(id)) CloseGracefully(*connection);
    });
  }

 private:
  // The methods below run on the core's thread, unless they say otherwise.

  Connection* Find(ConnectionId id) const {
    const auto found = connections_.find(id);
    return found == connections_.end() || found->second->is_ended ? nullptr : found->second.get();
  }

  // Any thread may call it.
  absl::Status CheckCertificate(Connection& connection, std::optional<Time> now) const {
    connection.checked_with = keyring_.current();
    connection.identity =
        connection.kind == kPeerCluster
            ? listeners_.peer_clusters->CheckCertificate(connection.certificate, now)
            : connection.checked_with->CheckPeer(connection.certificate, now);
    return connection.identity.status();
  }

  // Checks the certificate again if our credential has changed, and aborts the connection if the
  // check fails. Dates are ignored here, so that a certificate's expiry cuts no open connection.
  void AbortIfDistrusted(Connection& connection) {
    if (connection.identity.ok() && connection.checked_with != keyring_.current()) {
      CheckCertificate(connection, std::nullopt).IgnoreError();
    }
    if (!connection.identity.ok()) Abort(connection, connection.identity.status());
  }

  void Connect(ConnectionId id, Connection::Kind kind, const std::string& address) {
    const auto call = std::make_shared<ClientCall>(core_);
    const auto connection = std::make_shared<Connection>(Connection{id, kind, false, call});
    connections_.emplace(id, connection);
    call->context.set_credentials(
        CheckServerWith([this, weak = std::weak_ptr(connection)](std::string certificate) {
          const ConnectionPtr dialing = weak.lock();
          if (!dialing) return absl::CancelledError("it has hung up");
          dialing->certificate = std::move(certificate);
          return CheckCertificate(*dialing, listeners_.now());
        }));
    const int max_bytes = kind == kTree ? kMaxBytesToDialer : PeerClusterHandler::kMaxBytesToDialer;
    grpc::GenericStub stub(NewChannel(address, *keyring_.current(), memory_quota_, max_bytes));
    call->rpc = stub.PrepareCall(&call->context, kind == kTree ? kTreePath : kPeerClusterPath,
                                 core_.queue());
    call->rpc->StartCall(core_.Tag([=, this](bool started) {
      if (!started) return OnEndOfInput(connection);
      call->rpc->ReadInitialMetadata(core_.Tag([=, this](bool answered) {
        // A server that does not welcome us sends a status with the cause instead.
        if (!answered || !call->context.GetServerInitialMetadata().contains(kWelcomeHeader)) {
          return OnEndOfInput(connection);
        }
        if (!connection->identity.ok()) {
          call->Cancel();
          return OnEndOfInput(connection);
        }
        Open(connection, call->context.peer());
        call->StartWriting();
      }));
    }));
  }

  void OnCall(const std::shared_ptr<ServerCall>& call) {
    const TcpAddress client = TcpAddress::FromUri(call->context.peer());
    const std::optional<TcpAcceptor::SocketId> socket = tcp_->Keep(client);
    if (!socket) return call->Cancel();
    call->on_close = [this, socket](const absl::Status&) { tcp_->Release(*socket); };
    if (call->is_closed()) tcp_->Release(*socket);

    const std::string& path = call->context.method();
    const Connection::Kind kind = path == kPeerClusterPath && listeners_.peer_clusters
                                      ? kPeerCluster
                                  : listeners_.streams.contains(path) ? kReader
                                                                      : kTree;
    const auto connection = std::make_shared<Connection>(Connection{
        ConnectionId{++last_id_}, kind, true, call, CertificateOf(*call->context.auth_context())});
    const absl::Status trusted = CheckCertificate(*connection, listeners_.now());
    if (const absl::Status admitted = trusted.ok() ? Admit(*call, kind) : trusted; !admitted.ok()) {
      const absl::Status why = trusted.ok() ? admitted : WeRefuse(trusted.message());
      if (listeners_.on_refusal && absl::IsPermissionDenied(why)) {
        listeners_.on_refusal(client.host, why);
      }
      return call->Close(admitted);
    }
    connections_.emplace(connection->id, connection);
    call->context.AddInitialMetadata(kWelcomeHeader, "1");
    call->rpc.SendInitialMetadata(
        core_.Tag([=, this](bool) { Open(connection, call->context.peer()); }));
  }

  // Decides on a call whose certificate we trust.
  absl::Status Admit(const ServerCall& call, Connection::Kind kind) const {
    const auto& headers = call.context.client_metadata();
    if (const auto objection = headers.find(kObjectionHeader); objection != headers.end()) {
      return PeerRefuses({objection->second.data(), objection->second.size()});
    }
    const auto open = std::ranges::count_if(connections_, [kind](const auto& entry) {
      const Connection& other = *entry.second;
      return other.is_incoming && other.kind == kind && !other.call->is_closed();
    });
    if (kind == kReader && std::cmp_greater_equal(open, kMaxReaders)) {
      return absl::UnavailableError(fmt::format("it already has {} readers", kMaxReaders));
    }
    if (kind == kTree && call.context.method() != kTreePath) {
      return absl::UnimplementedError("this port serves only the tree and the map's files");
    }
    if (kind == kTree && open >= kMaxAccepted) {
      return absl::ResourceExhaustedError(fmt::format("it already has {} links", kMaxAccepted));
    }
    return absl::OkStatus();
  }

  void Open(const ConnectionPtr& connection, const std::string& peer_uri) {
    connection->is_open = true;
    // The call may outlive the connection, but by then it has nothing left to write.
    connection->call->before_write = [this, self = connection.get()] { AbortIfDistrusted(*self); };
    if (!connection->is_ended) {
      const Peer peer{*connection->identity, TcpAddress::FromUri(peer_uri).host,
                      connection->is_incoming};
      if (connection->kind == kTree) listeners_.on_open(connection->id, peer);
      if (connection->kind == kPeerCluster) listeners_.peer_clusters->OnOpen(connection->id, peer);
    }
    Read(connection);
  }

  void Read(const ConnectionPtr& connection) {
    connection->call->Read([this, connection](std::optional<std::string> message) {
      if (!message) return OnEndOfInput(connection);
      AbortIfDistrusted(*connection);
      if (!connection->is_ended) Deliver(*connection, *std::move(message));
      Read(connection);
    });
  }

  void Deliver(const Connection& connection, std::string message) const {
    if (connection.kind == kTree) return listeners_.on_message(connection.id, std::move(message));
    if (connection.kind == kPeerCluster) {
      return listeners_.peer_clusters->OnMessage(connection.id, std::move(message));
    }
    // A reader sends one request. Reading goes on only to learn when the reader has left.
    auto& call = static_cast<ServerCall&>(*connection.call);
    if (call.has_stream())
      return call.Close(absl::InvalidArgumentError("the call takes one request"));
    call.SendStream(listeners_.streams.at(call.context.method()), message);
  }

  void Enqueue(Connection& connection, const SharedBytes& message) {
    const std::size_t limit = connection.is_incoming ? kMaxBytesToDialer : kMaxBytesFromDialer;
    if (message->size() > limit) {
      Abort(connection,
            absl::OutOfRangeError(fmt::format("a message of {} bytes is over the limit of {}",
                                              message->size(), limit)));
    } else if (connection.call->unsent_bytes() + message->size() > kMaxBytesToDialer) {
      Abort(connection, absl::ResourceExhaustedError(fmt::format(
                            "more than {} MiB were waiting to be read", kMaxBytesToDialer >> 20)));
    } else {
      connection.call->Send(message);
    }
  }

  // Ends a connection once its waiting messages have been sent, or after kCloseTimeout. The
  // TcpAcceptor enforces that timeout on an incoming connection.
  void CloseGracefully(Connection& connection) {
    connection.is_ended = true;
    const std::shared_ptr<Call>& call = connection.call;
    if (!connection.is_incoming) {
      if (!connection.is_open && !call->has_unsent()) return call->Cancel();
      connection.close_timer = core_.After(TcpAcceptor::kCloseTimeout, [call] { call->Cancel(); });
    }
    call->Close(absl::OkStatus());
  }

  // Ends a connection for a reason of ours. A dialer is told the reason.
  void Abort(Connection& connection, const absl::Status& why) {
    ReportEnd(connection, absl::IsPermissionDenied(why) ? WeRefuse(why.message()) : why);
    connection.is_incoming ? connection.call->Close(why) : connection.call->Cancel();
  }

  // Every connection ends here, since every kind of end makes its pending read fail.
  void OnEndOfInput(const ConnectionPtr& connection) {
    if (connection->is_incoming) {
      connections_.erase(connection->id);
      ReportEnd(*connection, ClosedByPeer());
      return connection->call->Close(absl::OkStatus());
    }
    auto& call = static_cast<ClientCall&>(*connection->call);
    call.rpc->Finish(&call.final_status, core_.Tag([this, connection, &call](bool) {
      connections_.erase(connection->id);
      core_.CancelTimer(connection->close_timer);
      ReportEnd(*connection, ExplainEnd(*connection, call.final_status));
    }));
  }

  // Drops the waiting messages, and tells the user unless the user knows of the end already.
  void ReportEnd(Connection& connection, const absl::Status& why) const {
    connection.call->DropUnsent();
    if (std::exchange(connection.is_ended, true)) return;
    if (connection.kind == kTree) listeners_.on_close(connection.id, why);
    if (connection.kind == kPeerCluster) listeners_.peer_clusters->OnClose(connection.id, why);
  }

  const Keyring& keyring_;
  const Listeners listeners_;
  const std::shared_ptr<grpc::ServerCredentials> tls_;
  grpc::ResourceQuota memory_quota_;
  RpcCore core_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> grpc_acceptor_;
  std::unique_ptr<TcpAcceptor> tcp_;
  std::uint16_t port_ = 0;
  std::atomic<std::uint64_t> last_id_ = 0;
  std::map<ConnectionId, ConnectionPtr> connections_;  // Only the core's thread uses it.
};

absl::StatusOr<std::unique_ptr<Connections>> Connections::Start(const std::string& address,
                                                                const Keyring& keyring,
                                                                Listeners listeners) {
  FilterGrpcLog();
  auto impl = std::make_unique<Impl>(keyring, std::move(listeners));
  RETURN_IF_ERROR(impl->Listen(address));
  return std::unique_ptr<Connections>(new Connections(std::move(impl)));
}

Connections::Connections(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {
  impl_->Attach(this);
  impl_->Serve();
}
Connections::~Connections() { impl_->Attach(nullptr); }

std::uint16_t Connections::port() const { return impl_->port(); }
ConnectionId Connections::Dial(const std::string& address) { return impl_->Dial(kTree, address); }
ConnectionId Connections::DialPeerCluster(const std::string& address) {
  return impl_->Dial(kPeerCluster, address);
}
void Connections::Send(ConnectionId id, SharedBytes message) {
  impl_->Send(id, std::move(message));
}
void Connections::Close(ConnectionId id) { impl_->Close(id); }

}  // namespace mapperd
