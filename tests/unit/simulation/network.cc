#include "tests/unit/simulation/network.h"

namespace mapperd::test {

void Network::ResetTraffic() {
  traffic_ = {};
  for (End& end : ends_) end.sent = 0;
}

ConnectionId Network::Dial(int from, int to) {
  const ConnectionId connection{ends_.size()};
  ends_.push_back({.host = from, .is_open = true});
  ends_.push_back({.host = to});
  hosts_[from].links.push_back(connection);
  ++traffic_.dials;
  Post(Other(connection), Packet::Kind::kOpen);
  return connection;
}

void Network::Send(ConnectionId connection, Message message) {
  End& end = EndOf(connection);
  if (!end.is_open || end.is_broken) return;
  ++traffic_.messages;
  traffic_.busiest_connection =
      std::max(traffic_.busiest_connection, ++end.sent + EndOf(Other(connection)).sent);
  if (const SubtreeReport* roll = std::get_if<SubtreeReport>(&message)) {
    traffic_.reported_members += roll->members.size();
    for (const Member& member : roll->members) traffic_.intros += member.node_report != nullptr;
  } else if (const Patches* patches = std::get_if<Patches>(&message)) {
    traffic_.full_patches += std::ranges::count(patches->patches, ShortDigest{}, &Patch::base);
  }
  Post(Other(connection), Packet::Kind::kMessage, std::move(message));
}

void Network::Close(ConnectionId connection) {
  if (!EndOf(connection).is_open) return;
  Shut(connection);
  if (!EndOf(connection).is_broken) Post(Other(connection), Packet::Kind::kClose);
}

void Network::Shut(ConnectionId connection) {
  End& end = EndOf(connection);
  end.is_open = false;
  end.closed_at = stage_.now();
  std::erase(hosts_[end.host].links, connection);
}

void Network::Stall(ConnectionId connection, Duration time) {
  // A second kOpen packet has no effect, except that it delays the packets behind it.
  Post(connection, Packet::Kind::kOpen);
  EndOf(connection).inbox.back().arrives_at += time;
}

void Network::Break(ConnectionId connection, bool tells_this_end, bool tells_other_end) {
  for (const ConnectionId each : {connection, Other(connection)}) {
    EndOf(each).is_broken = true;
    EndOf(each).inbox.clear();
    if (each == connection ? tells_this_end : tells_other_end) Post(each, Packet::Kind::kClose);
  }
}

void Network::Retry() {
  for (const ConnectionId connection : std::exchange(stalled_, {})) {
    stage_.After(stage_.UpTo(latency_), [this, connection] { Deliver(connection); });
  }
}

void Network::Post(ConnectionId to, Packet::Kind kind, Message message) {
  const int trips = kind == Packet::Kind::kOpen ? 5 : 1;  // The handshakes of TCP and TLS.
  const Instant at = stage_.now() + trips * (latency_ / 4 + stage_.UpTo(latency_ * 3 / 4));
  std::list<Packet>& inbox = EndOf(to).inbox;
  if (inbox.empty()) stage_.At(at, [this, to] { Deliver(to); });
  inbox.push_back({kind, at, std::move(message)});
}

void Network::Deliver(ConnectionId connection) {
  End& end = EndOf(connection);
  const Host& host = hosts_[end.host];
  const int peer = PeerOf(connection);
  while (!end.inbox.empty()) {
    const Packet::Kind kind = end.inbox.front().kind;
    if (end.inbox.front().arrives_at > stage_.now()) {
      return stage_.At(end.inbox.front().arrives_at, [this, connection] { Deliver(connection); });
    }
    if (host.is_paused || !Reaches(peer, end.host) ||
        (kind == Packet::Kind::kOpen && !Reaches(end.host, peer))) {
      return stalled_.push_back(connection);
    }
    Message message = std::move(end.inbox.front().message);
    end.inbox.pop_front();
    if (!end.is_open) {
      if (kind == Packet::Kind::kOpen && end.closed_at == tree::kNoTime) Accept(connection);
    } else if (kind == Packet::Kind::kMessage) {
      host.listener->OnMessage(connection, std::move(message));
    } else if (kind == Packet::Kind::kClose) {
      Shut(connection);
      host.listener->OnClosed(connection);
    }
  }
}

void Network::Accept(ConnectionId connection) {
  End& end = EndOf(connection);
  Host& host = hosts_[end.host];
  const bool has_given_up = EndOf(Other(connection)).closed_at < stage_.now() - 1s;
  if (host.is_powered_off || host.is_firewalled || has_given_up)
    return Break(connection, false, false);
  if (!host.listener) return Break(connection, false, true);
  end.is_open = true;
  host.links.push_back(connection);
  host.listener->OnAccepted(connection, PeerOf(connection));
}

}  // namespace mapperd::test
