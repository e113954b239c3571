#include "tests/unit/simulation/network.h"

namespace mapperd::test {

void Network::ResetTraffic() {
  traffic_ = {};
  for (End& end : ends_) end.sent = 0;
}

ConnectionId Network::Dial(int from, int to) {
  const ConnectionId link{ends_.size()};
  ends_.push_back({.host = from, .is_open = true});
  ends_.push_back({.host = to});
  hosts_[from].links.push_back(link);
  ++traffic_.dials;
  Post(Other(link), Packet::Kind::kOpen);
  return link;
}

void Network::Send(ConnectionId link, Message message) {
  End& end = EndOf(link);
  if (!end.is_open || end.is_broken) return;
  ++traffic_.messages;
  traffic_.busiest_link = std::max(traffic_.busiest_link, ++end.sent + EndOf(Other(link)).sent);
  if (const SubtreeReport* roll = std::get_if<SubtreeReport>(&message)) {
    traffic_.rolled += roll->members.size();
    for (const Member& member : roll->members) traffic_.intros += member.intro != nullptr;
  } else if (const Patches* parcels = std::get_if<Patches>(&message)) {
    traffic_.wholes += std::ranges::count(parcels->parcels, ShortDigest{}, &Patch::base);
  }
  Post(Other(link), Packet::Kind::kMessage, std::move(message));
}

void Network::Close(ConnectionId link) {
  if (!EndOf(link).is_open) return;
  Shut(link);
  if (!EndOf(link).is_broken) Post(Other(link), Packet::Kind::kClose);
}

void Network::Shut(ConnectionId link) {
  End& end = EndOf(link);
  end.is_open = false;
  end.closed_at = stage_.now();
  std::erase(hosts_[end.host].links, link);
}

void Network::Stall(ConnectionId link, Duration time) {
  // A second opening does nothing but hold up what is behind it.
  Post(link, Packet::Kind::kOpen);
  EndOf(link).inbox.back().arrives_at += time;
}

void Network::Break(ConnectionId link, bool tells_this_end, bool tells_other_end) {
  for (const ConnectionId each : {link, Other(link)}) {
    EndOf(each).is_broken = true;
    EndOf(each).inbox.clear();
    if (each == link ? tells_this_end : tells_other_end) Post(each, Packet::Kind::kClose);
  }
}

void Network::Retry() {
  for (const ConnectionId link : std::exchange(stalled_, {})) {
    stage_.After(stage_.UpTo(latency_), [this, link] { Deliver(link); });
  }
}

void Network::Post(ConnectionId to, Packet::Kind kind, Message message) {
  const int trips = kind == Packet::Kind::kOpen ? 5 : 1;  // The handshakes of TCP and TLS.
  const Instant at = stage_.now() + trips * (latency_ / 4 + stage_.UpTo(latency_ * 3 / 4));
  std::list<Packet>& inbox = EndOf(to).inbox;
  if (inbox.empty()) stage_.At(at, [this, to] { Deliver(to); });
  inbox.push_back({kind, at, std::move(message)});
}

void Network::Deliver(ConnectionId link) {
  End& end = EndOf(link);
  const Host& host = hosts_[end.host];
  const int peer = PeerOf(link);
  while (!end.inbox.empty()) {
    const Packet::Kind kind = end.inbox.front().kind;
    if (end.inbox.front().arrives_at > stage_.now()) {
      return stage_.At(end.inbox.front().arrives_at, [this, link] { Deliver(link); });
    }
    if (host.is_paused || !Reaches(peer, end.host) ||
        (kind == Packet::Kind::kOpen && !Reaches(end.host, peer))) {
      return stalled_.push_back(link);
    }
    Message message = std::move(end.inbox.front().message);
    end.inbox.pop_front();
    if (!end.is_open) {
      if (kind == Packet::Kind::kOpen && end.closed_at == tree::kNoTime) Accept(link);
    } else if (kind == Packet::Kind::kMessage) {
      host.listener->OnMessage(link, std::move(message));
    } else if (kind == Packet::Kind::kClose) {
      Shut(link);
      host.listener->OnClosed(link);
    }
  }
}

void Network::Accept(ConnectionId link) {
  End& end = EndOf(link);
  Host& host = hosts_[end.host];
  const bool has_given_up = EndOf(Other(link)).closed_at < stage_.now() - 1s;
  if (host.is_dark || host.is_firewalled || has_given_up) return Break(link, false, false);
  if (!host.listener) return Break(link, false, true);
  end.is_open = true;
  host.links.push_back(link);
  host.listener->OnAccepted(link, PeerOf(link));
}

}  // namespace mapperd::test
