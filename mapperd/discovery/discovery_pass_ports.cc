// The steps of a pass that follow one port's cable, each driven by a reply.
#include <utility>

#include "mapperd/discovery/discovery_pass.h"

namespace mapperd {
namespace {

// Limits the reads of a port that keeps changing, so that the pass ends. Resolving a duplicate GUID
// takes about half this many.
constexpr int kMaxExaminations = 10;

bool HasShape(const Node& node, const NodeInfo& info) {
  return node.kind == info.kind && node.ports.size() == info.ports + std::size_t{1};
}

std::optional<NodeInfo> NodeInfoIn(const MadReply* reply) {
  return reply != nullptr ? DecodeNodeInfo(reply->payload) : std::nullopt;
}

}  // namespace

void DiscoveryPass::VisitSwitch(Guid node) {
  if (!visited_.insert(node).second) return;
  const bool deep = everything_ || scope_.deep.contains(node);
  reader_.ReadSwitch(node, deep);
  if (!identified_.contains(node)) {
    // Splitting a switch's ports changes their number, which only NodeInfo shows.
    sender_.Get({.to = PortZeroOf(node),
                 .attribute = Attribute::kNodeInfo,
                 .done = [this, node](const MadReply* reply) {
                   const std::optional<NodeInfo> info = NodeInfoIn(reply);
                   if (!info || info->guid != node || info->kind != NodeKind::kSwitch) return;
                   if (RecordNode(*info)) RevisitSwitch(node);
                 }});
  }
  for (const PortId port : PortsOf(node)) {
    progress_[port].deep |= deep;
    ExaminePort(port);
  }
}

void DiscoveryPass::RevisitSwitch(Guid node) {
  reader_.Forget(node);
  visited_.erase(node);
  for (const PortId port : PortsOf(node)) progress_[port].examined = false;
  VisitSwitch(node);
}

// Reads a port and identifies its peer, unless this pass has already started to.
void DiscoveryPass::ExaminePort(PortId port) {
  PortProgress& progress = progress_[port];
  // An adapter forwards no SMP, so a remote adapter's port is examined from its switch.
  if (progress.examined || (!editor_.Find(port.node)->IsSwitch() && port != origin_)) return;
  if (++progress.examinations > kMaxExaminations) return;
  progress.examined = true;
  progress.port_info.reset();
  reader_.ReadPort(PortZeroOf(port.node), port,
                   [this, port](const PortInfo* info) { OnPortInfo(port, info); });
}

void DiscoveryPass::ReexaminePort(PortId port) {
  PortProgress& progress = progress_[port];
  progress.examined = progress.confirmed = false;
  ExaminePort(port);
}

void DiscoveryPass::OnPortInfo(PortId port, const PortInfo* info) {
  if (info != nullptr) progress_[port].port_info = *info;
  if (info != nullptr && info->state == PortState::kDown) {
    cache_.silent_peers.erase(port);
    cache_.duplicates.erase(port);
    return Unplug(port);
  }
  has_found_fault_ |= HasFallenBack(port);
  const bool linked = editor_.Peer(port).has_value();
  if (linked && info != nullptr) SetLink(editor_.Edit(port), *info);
  if ((linked || info != nullptr) && !progress_[port].confirmed) IdentifyPeer(port);
}

// Removes the port's cable, and examines the old peer. That peer may have been plugged into another
// port, or may have gone with its whole switch.
void DiscoveryPass::Unplug(PortId port) {
  const std::optional<PortId> far = editor_.Peer(port);
  if (!far) return;
  has_found_fault_ |= far == SeenPeer(port);
  editor_.Cut(port);
  progress_[port].confirmed = false;
  // A pass over everything will visit that switch if any link still leads there. Until then, every
  // route to the switch is a guess.
  if (everything_ && editor_.Find(far->node)->IsSwitch() && !visited_.contains(far->node)) {
    progress_[*far].examined = progress_[*far].confirmed = false;
    return;
  }
  ReexaminePort(*far);
}

// A link that fell back to Init has been down, so its cable may lead anywhere now.
bool DiscoveryPass::HasFallenBack(PortId port) {
  const std::optional<PortInfo>& now = progress_[port].port_info;
  const Port* seen = editor_.base().Find(port);
  return now && now->state == PortState::kInit && seen != nullptr && seen->state > PortState::kInit;
}

void DiscoveryPass::IdentifyPeer(PortId near) {
  const std::optional<PortInfo>& port_info = progress_[near].port_info;
  const auto cached = cache_.silent_peers.find(near);
  const bool still_silent =
      cached != cache_.silent_peers.end() && port_info && cached->second.state == port_info->state;
  const bool must_answer = near == origin_ && !IsLocalLinkUnchanged();
  const bool is_due = !still_silent || must_answer || scope_.low_latency ||
                      pipeline_.Now() >= cached->second.silence.next_try();
  const PortId target = HasFallenBack(near) ? near : finder_.TargetAt(near);
  // Waiting for a silent switch once for each of its cables would take minutes.
  const auto leads_to_silent_switch = [this, target] {
    return target.port == PortNum{0} && pipeline_.IsFailing(target.node) &&
           (sender_.silent().contains(target.node) || cache_.silent_switches.contains(target.node));
  };
  const bool is_quick = (still_silent && scope_.low_latency) || leads_to_silent_switch();
  const auto needed = [this, near, is_due, is_patient = !is_quick && !must_answer,
                       leads_to_silent_switch] {
    // Usually the peer's query has crossed the cable by now. That saves a probe on each link.
    return is_due && !progress_[near].confirmed && !(is_patient && leads_to_silent_switch());
  };
  const auto done = [this, near](const MadReply* reply) {
    const std::optional<NodeInfo> info = NodeInfoIn(reply);
    if (info && info->entry != PortNum{0}) {
      OnPeerIdentified(near, *info, reply->route);
    } else if (!progress_[near].confirmed && !sender_.silent().contains(near.node)) {
      OnPeerSilent(near);
    }
  };
  sender_.Get({.to = near,
               .target = target,
               .attribute = Attribute::kNodeInfo,
               .retry = must_answer ? RetryPolicy::kPersistent
                        : is_quick  ? RetryPolicy::kOnceQuickly
                                    : RetryPolicy::kNormal,
               .needed = needed,
               .done = done});
}

void DiscoveryPass::OnPeerSilent(PortId near) {
  if (const std::optional<PortInfo>& port_info = progress_[near].port_info) {
    const Clock::time_point now = pipeline_.Now();
    DiscoveryCache::SilentPeer& cached = cache_.silent_peers[near];
    if (cached.state != port_info->state) cached = {port_info->state, {now, now}};
    if (now >= cached.silence.next_try()) cached.silence.missed_at = now;
  }
  const std::optional<PortId> far = editor_.Peer(near);
  if (!far || (near == origin_ && !IsLocalLinkUnchanged())) return;
  if (HasFallenBack(near)) return Unplug(near);
  if (!editor_.Find(far->node)->IsSwitch()) return;
  everything_ ? VisitSwitch(far->node) : ExaminePort(*far);
}

bool DiscoveryPass::ChangedSinceSeen(PortId port) {
  const Port* seen = editor_.base().Find(port);
  const Port& now = editor_.Edit(port);
  return seen == nullptr || seen->peer != now.peer || seen->state != now.state ||
         seen->lanes != now.lanes || seen->speed != now.speed || seen->mtu != now.mtu;
}

void DiscoveryPass::OnPeerIdentified(PortId near, const NodeInfo& info,
                                     const DirectedRoute& route) {
  cache_.silent_peers.erase(near);
  if (!MayAcceptPeer(near, info)) return;
  const bool is_new = RecordNode(info);
  // RecordNode() may have reduced the number of ports of the switch at `near`.
  if (Raw(near.port) >= editor_.Find(near.node)->ports.size()) return;
  const PortId far{info.guid, info.entry};

  bool changed = editor_.Peer(near) != far;
  if (changed) {
    Unplug(near);
    Unplug(far);
    editor_.Link(near, far);
    // Until the far end has been read, assume that it matches the near end.
    if (const auto& port_info = progress_[near].port_info) {
      for (const PortId end : {near, far}) SetLink(editor_.Edit(end), *port_info);
    }
    if (const auto& port_info = progress_[far].port_info) SetLink(editor_.Edit(far), *port_info);
  }
  for (const PortId end : {near, far}) {
    progress_[end].confirmed = true;
    cache_.silent_peers.erase(end);
    cache_.duplicates.erase(end);
  }
  changed |= ChangedSinceSeen(near);
  if (near == origin_) ReadOwnAdapter();

  if (info.kind != NodeKind::kSwitch) {
    changed |= std::exchange(editor_.Edit(far).guid, info.port_guid) != info.port_guid;
    const bool deep = everything_ || progress_[near].deep;
    if (changed || deep) reader_.ReadAdapter(near, far, deep);
    return;
  }
  const bool was_silent = sender_.silent().contains(far.node);
  sender_.NoteVerifiedRoute(far.node, route);
  cache_.depths.try_emplace(far.node, route.size() - (origin_.port == PortNum{0} ? 0 : 1));
  // Every query for a switch that was silent until now has failed, so its reads are repeated.
  if (is_new || was_silent) {
    RevisitSwitch(far.node);
  } else if (everything_) {
    VisitSwitch(far.node);
  } else if (changed) {
    ExaminePort(far);
  }
}

// Returns whether the node in `info` may be recorded as the peer of `near`.
//
// A reply that contradicts the editor means that a cable has moved, or that two nodes share a GUID.
// To tell which, the node's old location is read again: only a duplicate is still there. Until then
// the conflict is kWaiting, and the reply is not accepted.
bool DiscoveryPass::MayAcceptPeer(PortId near, const NodeInfo& info) {
  const Node* node = editor_.Find(info.guid);
  if (node == nullptr) return true;
  const PortId far{info.guid, info.entry};
  const bool same_shape = HasShape(*node, info);
  const std::optional<PortId> known_peer = editor_.Peer(far);
  const PortProgress far_progress = progress_[far];
  const bool read_down =
      far_progress.port_info && far_progress.port_info->state == PortState::kDown;
  if (same_shape && (known_peer ? known_peer == near : !read_down)) return true;

  const Conflict conflict = progress_[near].conflict;
  if (conflict == Conflict::kNone) {
    progress_[near].conflict = Conflict::kWaiting;
    conflicts_.push_back(near);
    for (const PortId port : same_shape ? std::vector{far} : PortsOf(info.guid)) {
      if (const std::optional<PortId> peer = editor_.Peer(port)) ReexaminePort(*peer);
      if (same_shape) ReexaminePort(port);
    }
  }
  if (conflict != Conflict::kRechecked) return false;
  if (same_shape ? !far_progress.confirmed && !read_down : !identified_.contains(info.guid))
    return true;

  cache_.duplicates[near] = info.guid;
  Unplug(near);
  // Links that were found from their other ends may belong to either of the two switches.
  if (editor_.Find(info.guid)->IsSwitch() && duplicated_.insert(info.guid).second) {
    for (const PortId port : PortsOf(info.guid)) ReexaminePort(port);
  }
  return false;
}

bool DiscoveryPass::RecordNode(const NodeInfo& info) {
  identified_.insert(info.guid);
  const Node* known = editor_.Find(info.guid);
  const bool is_new = known == nullptr || !HasShape(*known, info);
  if (is_new) {
    for (const PortId port : known != nullptr ? PortsOf(info.guid) : std::vector<PortId>()) {
      Unplug(port);
    }
    editor_.Put({.guid = info.guid, .kind = info.kind, .ports = std::vector<Port>(info.ports + 1)});
  }
  Node& node = editor_.Edit(info.guid);
  node.system_image = info.system_image;
  node.vendor_id = info.vendor_id;
  node.device_id = info.device_id;
  if (node.IsSwitch()) {
    node.ports[0].guid = info.port_guid;
    node.ports[0].state = PortState::kActive;
  }
  return is_new;
}

// Proving by timeouts that a switch is gone would take long. So read its neighbours' ports, which
// show at once if its links are down. Also read the ports on the routes that were tried, which show
// any fault on the way to it.
void DiscoveryPass::OnSwitchUnresponsive(Guid node, const PortPenalties& tried) {
  std::vector<PortId> to_examine;
  for (const auto& [port, uses] : tried) {
    if (port.port != PortNum{0}) to_examine.push_back(port);
  }
  std::ranges::sort(to_examine);
  for (const PortId port : PortsOf(node)) {
    if (const std::optional<PortId> peer = editor_.Peer(port)) to_examine.push_back(*peer);
  }
  for (const PortId port : to_examine) {
    if (port.node == node) continue;
    // The switches beyond a silent one are reached in no other way.
    const bool visits =
        everything_ && sender_.silent().contains(node) && editor_.Find(port.node)->IsSwitch();
    visits ? VisitSwitch(port.node) : ExaminePort(port);
  }
}

}  // namespace mapperd
