// Runs a PeerServer, and a PeerClient for each peer cluster, on this node's own TCP port. It
// carries requests and replies as bytes, and leaves their meaning to the RequestRouter.
#pragma once

#include "common/base/event_loop.h"
#include "mapperd/peers/peer_server.h"
#include "mapperd/peers/peer_trust_store.h"
#include "mapperd/status/status_registry.h"

namespace mapperd::peers {

// It works on the loop's thread, and must outlive the Connections that it is given to. While nobody
// asks, it has no connection and no timer. The daemon's status gets a note for each peer whose last
// request failed.
class PeerGateway final : public Connections::PeerClusterHandler {
 public:
  // Takes a request of the peer `origin`, whose certificate has been checked. It may call `reply`
  // once, in a later task of the loop.
  using Handler = std::function<void(const std::string& origin, const std::string& request,
                                     std::function<void(std::string)> reply)>;

  PeerGateway(EventLoop& loop, StatusRegistry& registry, Handler handler);
  ~PeerGateway() override;

  // Call it at most once, first. Fails if the file of a peer's authority cannot be used.
  absl::Status SetPeers(const std::vector<PeerCluster>& peers);

  // Sends `request` to a candidate of `cluster`. Call it on the loop. `done` is called there within
  // 5 s, as for PeerClient, or with NotFound if `cluster` is not a peer.
  void Ask(const std::string& cluster, std::string request, PeerClient::Done done);

  void Attach(Connections* connections) override;
  absl::StatusOr<Identity> CheckCertificate(std::string_view certificate,
                                            std::optional<Time> now) const override;
  void OnOpen(ConnectionId connection, const Connections::Peer& peer) override;
  void OnMessage(ConnectionId connection, std::string message) override;
  void OnClose(ConnectionId connection, const absl::Status& why) override;

 private:
  PeerTransport MakeTransport();
  void PostAndTick(std::function<void()> task);
  void Tick();

  EventLoop& loop_;
  StatusRegistry& registry_;
  mutable PeerTrustStore trust_store_;

  // Only the loop's thread uses these.
  Connections* connections_ = nullptr;  // Null once the daemon is stopping.
  const PeerTransport transport_ = MakeTransport();
  PeerServer server_;
  std::list<PeerClient> clients_;
  std::vector<std::string> trust_errors_;
  std::vector<std::string> notes_;
  EventLoop::Source timer_;
};

}  // namespace mapperd::peers
