#include "mapperd/peers/peer_server.h"

#include "common/requests/message.h"

namespace mapperd::peers {

void PeerServer::OnOpen(ConnectionId connection, const Identity& identity, Clock::time_point now) {
  const std::size_t open = std::ranges::count_if(
      sessions_, [&](const auto& entry) { return entry.second.origin == identity.cluster; });
  if (open < kMaxConnectionsPerPeer) {
    sessions_[connection] = {identity.cluster, now + kMaxConnectionAge};
    return;
  }
  transport_.send(connection,
                  Encode(requests::Reply{requests::Code::kBusy, "the peer has too many links"}));
  transport_.close(connection);
}

void PeerServer::OnMessage(ConnectionId connection, const std::string& bytes) {
  const auto session = sessions_.find(connection);
  if (session == sessions_.end()) return;
  if (std::exchange(session->second.awaits_reply, true) || bytes.size() > kMaxRequestBytes) {
    return Close(connection);
  }
  handler_(connection, session->second.origin, bytes);
}

void PeerServer::Reply(ConnectionId connection, std::string bytes) {
  const auto session = sessions_.find(connection);
  if (session == sessions_.end()) return;
  session->second.awaits_reply = false;
  session->second.bytes_sent += bytes.size();
  transport_.send(connection, std::move(bytes));
  if (session->second.bytes_sent >= kMaxReplyBytes) Close(connection);
}

void PeerServer::Close(ConnectionId connection) {
  sessions_.erase(connection);
  transport_.close(connection);
}

Clock::time_point PeerServer::Tick(Clock::time_point now) {
  Clock::time_point due = kNever;
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    const auto& [connection, session] = *next++;
    if (session.deadline <= now) {
      Close(connection);
    } else {
      due = std::min(due, session.deadline);
    }
  }
  return due;
}

}  // namespace mapperd::peers
