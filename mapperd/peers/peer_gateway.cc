#include "mapperd/peers/peer_gateway.h"

#include "absl/strings/match.h"

namespace mapperd::peers {

PeerGateway::PeerGateway(EventLoop& loop, StatusRegistry& registry, Handler handler)
    : loop_(loop),
      registry_(registry),
      trust_store_([this](const std::vector<std::string>& errors) {
        PostAndTick([=, this] { trust_errors_ = errors; });
      }),
      server_(transport_,
              [this, handler = std::move(handler)](ConnectionId connection, const auto& origin,
                                                   const auto& request) {
                handler(origin, request, std::bind_front(&PeerServer::Reply, &server_, connection));
              }),
      timer_(loop.At(kNever, [this] { Tick(); })) {}

PeerGateway::~PeerGateway() {
  loop_.Call([&] { timer_ = {}; });  // The tasks that were posted earlier have then run.
}

absl::Status PeerGateway::SetPeers(const std::vector<PeerCluster>& peers) {
  for (const PeerCluster& peer : peers) clients_.emplace_back(peer, transport_);
  return trust_store_.Load(peers);
}

PeerTransport PeerGateway::MakeTransport() {
  const auto dial = [this](const std::string& address) {
    return connections_ ? connections_->DialPeerCluster(address) : ConnectionId();
  };
  const auto send = [this](ConnectionId id, std::string bytes) {
    if (connections_) connections_->Send(id, std::make_shared<const std::string>(std::move(bytes)));
  };
  const auto close = [this](ConnectionId id) {
    if (connections_) connections_->Close(id);
  };
  return {dial, send, close};
}

void PeerGateway::Ask(const std::string& cluster, std::string request, PeerClient::Done done) {
  for (PeerClient& client : clients_) {
    if (!absl::EqualsIgnoreCase(client.peer().name, cluster)) continue;
    client.Ask(std::move(request), std::move(done), Clock::now());
    return Tick();
  }
  done(absl::NotFoundError("cluster " + cluster + " is not among this site's peers"));
}

void PeerGateway::Attach(Connections* connections) {
  loop_.Call([&] { connections_ = connections; });
}

absl::StatusOr<Identity> PeerGateway::CheckCertificate(std::string_view certificate,
                                                       std::optional<Time> now) const {
  return trust_store_.Identify(certificate, now);
}

void PeerGateway::OnOpen(ConnectionId connection, const Connections::Peer& peer) {
  PostAndTick([=, this] {
    if (peer.dialed_us) return server_.OnOpen(connection, peer.identity, Clock::now());
    for (PeerClient& client : clients_) client.OnOpen(connection, peer.identity);
  });
}

void PeerGateway::OnMessage(ConnectionId connection, std::string message) {
  PostAndTick([this, connection, message = std::move(message)] {
    server_.OnMessage(connection, message);
    for (PeerClient& client : clients_) client.OnMessage(connection, message);
  });
}

void PeerGateway::OnClose(ConnectionId connection, const absl::Status& why) {
  PostAndTick([=, this] {
    server_.OnClose(connection);
    for (PeerClient& client : clients_) client.OnClose(connection, why);
  });
}

void PeerGateway::PostAndTick(std::function<void()> task) {
  loop_.Post([this, task = std::move(task)] {
    task();
    Tick();
  });
}

void PeerGateway::Tick() {
  Clock::time_point due = server_.Tick(Clock::now());
  std::vector<std::string> notes = trust_errors_;
  for (PeerClient& client : clients_) {
    due = std::min(due, client.Tick(Clock::now()));
    if (client.last_status().ok()) continue;
    notes.push_back("when last asked, " + std::string(client.last_status().message()));
  }
  timer_.SetTime(due);
  if (std::exchange(notes_, notes) != notes) {
    registry_.SetNotes(StatusRegistry::Topic::kPeers, notes);
  }
}

}  // namespace mapperd::peers
