#include "mapperd/discovery/discovery_pass.h"

#include <algorithm>
#include <utility>

#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "mapperd/discovery/local_port.h"

namespace mapperd {
namespace {

// Limits the reads of a port that keeps changing, so that the pass ends. Resolving a duplicate GUID
// takes about half this many.
constexpr int kMaxExaminations = 10;

PortId PortZeroOf(Guid node) { return {node, PortNum{0}}; }

bool HasShape(const Node& node, const NodeInfo& info) {
  return node.kind == info.kind && node.ports.size() == info.ports + std::size_t{1};
}

std::optional<NodeInfo> NodeInfoIn(const MadReply* reply) {
  return reply != nullptr ? DecodeNodeInfo(reply->payload) : std::nullopt;
}

// The other end of the port's cable, if that was up in `seen`.
std::optional<PortId> SeenPeer(const Fabric& seen, PortId port) {
  const Port* found = seen.Find(port);
  return found != nullptr && found->LinkIsUp() ? found->peer : std::nullopt;
}

// The end port that has the port GUID in `info`.
PortId EndPortOf(const NodeInfo& info) {
  return info.kind == NodeKind::kSwitch ? PortZeroOf(info.guid) : PortId{info.guid, info.entry};
}

}  // namespace

DiscoveryPass::DiscoveryPass(MadPipeline& pipeline, DiscoveryCache& cache, const Fabric& seen,
                             const DiscoveryScope& scope, const PassLimits& limits,
                             const NodeInfo& own, std::string own_name)
    : pipeline_(pipeline),
      cache_(cache),
      scope_(scope),
      limits_(limits),
      own_(own),
      own_name_(std::move(own_name)),
      origin_(EndPortOf(own)),
      editor_(seen, origin_),
      // If the local port is new to `seen`, none of `seen` need be nearby: read everything.
      everything_(scope.everything || editor_.Find(own.guid) == nullptr ||
                  (own.kind != NodeKind::kSwitch && !editor_.Peer(origin_))),
      finder_(editor_, cache.depths, cache.route_history),
      sender_(pipeline, finder_, cache.silent_switches, scope.low_latency,
              [this](Guid node, const PortPenalties& tried) { OnSwitchUnresponsive(node, tried); }),
      reader_(sender_, editor_) {}

absl::Status DiscoveryPass::Run() {
  if (scope_.everything) {
    cache_.depths.clear();
    cache_.duplicates.clear();
    cache_.unfinished.clear();
    cache_.may_be_split = false;
  }
  RETURN_IF_ERROR(CheckLocalLink());
  QueueScope();
  absl::Status status = RunUntilIdle([this] {
    return limits_.has_urgent_work && !scope_.starts_afresh &&
           editor_.Peer(origin_) == SeenPeer(editor_.base(), origin_) &&
           (has_found_fault_ || SuspectsSplit() || limits_.has_urgent_work());
  });
  const bool is_cut_short = absl::IsDeadlineExceeded(status);
  if (is_cut_short) {
    CutShort();
  } else if (!status.ok()) {
    return status;
  }
  sender_.RecheckRoutes();
  const absl::Status rechecked =
      pipeline_.Run({scope_.priority, limits_.interrupted, [&] { return is_cut_short; }});
  pipeline_.Abandon();
  if (!absl::IsDeadlineExceeded(rechecked)) RETURN_IF_ERROR(rechecked);
  if (!sender_.misrouted().empty())
    return absl::AbortedError("cables keep moving while the fabric is read; try again");
  RemoveUnreachable();
  for (const Guid node : sender_.UpdateSilences(cache_.silent_switches)) {
    cache_.unfinished.insert(node);
  }
  if (own_.kind == NodeKind::kSwitch || editor_.Peer(origin_)) return absl::OkStatus();
  return absl::UnavailableError(
      fmt::format("the switch at {} has stopped answering: check it and the cable", own_name_));
}

// Every route starts with the local link, so that link is checked before anything else is sent.
absl::Status DiscoveryPass::CheckLocalLink() {
  RecordNode(own_);
  sender_.NoteVerifiedRoute(own_.guid, {});
  if (own_.kind == NodeKind::kSwitch) {
    if (everything_) VisitSwitch(own_.guid);
    return absl::OkStatus();
  }
  ExaminePort(origin_);
  // The first switch may pass SMPs on while it answers none, so the rest does not wait for it.
  const absl::Status status = RunUntilIdle([this] { return IsLocalLinkUnchanged(); });
  if (absl::IsDeadlineExceeded(status)) return absl::OkStatus();
  RETURN_IF_ERROR(status);
  const PortProgress progress = progress_[origin_];
  if (progress.port_info && progress.port_info->state == PortState::kDown)
    return LinkDownError(own_name_);
  const bool is_known = progress.confirmed || IsLocalLinkUnchanged();
  return is_known && editor_.Peer(origin_) ? absl::OkStatus() : NoAnswerError();
}

// Whether the local port leads to a switch in `seen`, was Active there, and still is.
bool DiscoveryPass::IsLocalLinkUnchanged() {
  const std::optional<PortInfo>& now = progress_[origin_].port_info;
  const std::optional<PortId> peer = SeenPeer(editor_.base(), origin_);
  return !scope_.starts_afresh && now && now->state == PortState::kActive && peer &&
         editor_.base().RowOf(peer->node) &&
         editor_.base().Find(origin_)->state == PortState::kActive;
}

// Whether the first switch neither answers nor passes SMPs on. Trying every other switch in turn
// would then take minutes.
bool DiscoveryPass::IsCutOff() const {
  if (sender_.routes_verified() > 0 || sender_.silent().size() < 2) return false;
  const std::optional<PortId> first = editor_.Peer(origin_);
  return first && sender_.silent().contains(first->node);
}

// Whether several switches are out of reach at once. Many cables are then probably down, and trying
// one route after another would find them one by one, each at the cost of some timeouts. A pass
// over everything goes outward over links that it has just seen up, and so loses no probe.
bool DiscoveryPass::SuspectsSplit() const {
  constexpr std::size_t kSeveralSwitches = 3;
  return !everything_ && pipeline_.overdue() >= 2 &&
         sender_.OpenVerifications() >= kSeveralSwitches;
}

absl::Status DiscoveryPass::NoAnswerError() const {
  return absl::UnavailableError(
      fmt::format("the link on {} is up, but nothing answers on it: check the switch, and set "
                  "m_key or m_key_files if the subnet manager uses M_Keys",
                  own_name_));
}

void DiscoveryPass::ReadOwnAdapter() {
  const bool thorough = everything_ || scope_.deep.contains(editor_.Peer(origin_)->node) ||
                        std::ranges::count(scope_.end_ports, own_.port_guid) > 0;
  const bool renumbered =
      std::exchange(editor_.Edit(origin_).guid, own_.port_guid) != own_.port_guid;
  if (thorough || renumbered || ChangedSinceSeen(origin_)) {
    reader_.ReadAdapter(PortZeroOf(own_.guid), origin_, thorough);
  }
}

void DiscoveryPass::QueueScope() {
  for (const Guid guid : scope_.end_ports) {
    const EndPort* end = editor_.base().FindEndPort(guid);
    if (end == nullptr || !end->present || everything_) continue;
    if (end->role == EndPort::Role::kSwitch) {
      reader_.ReadSwitch(end->id.node, true);
    } else if (const auto near = editor_.Peer(end->id); near && end->id != origin_) {
      progress_[*near].deep = true;
      ReexaminePort(*near);
    }
  }
  for (const Guid guid : scope_.switches) {
    if (const Node* node = editor_.Find(guid); node != nullptr && node->IsSwitch())
      VisitSwitch(guid);
  }
}

// Runs the pipeline until it is idle. A port with a conflict is examined again only then, when all
// the ports involved in the conflict have been read.
absl::Status DiscoveryPass::RunUntilIdle(const std::function<bool()>& stops_waiting) {
  const auto interrupted = [this] {
    return IsCutOff() || (limits_.interrupted && limits_.interrupted());
  };
  while (true) {
    const absl::Status status = pipeline_.Run({scope_.priority, interrupted, stops_waiting});
    if (IsCutOff()) {
      pipeline_.Abandon();
      return NoAnswerError();
    }
    RETURN_IF_ERROR(status);
    if (conflicts_.empty()) return absl::OkStatus();
    for (const PortId near : std::exchange(conflicts_, {})) {
      progress_[near].conflict = Conflict::kRechecked;
      ReexaminePort(near);
    }
  }
}

// Drops the requests that are still open, and notes the switches that must be read again. A new
// node that has been read only in part is left out until then.
void DiscoveryPass::CutShort() {
  cache_.may_be_split |= SuspectsSplit();
  pipeline_.Abandon();
  std::vector<PortId> open = sender_.OpenQueries();
  open.insert(open.end(), conflicts_.begin(), conflicts_.end());
  const auto leave_out = [this](PortId port) {
    if (const std::optional<PortId> peer = editor_.Peer(port)) cache_.unfinished.insert(peer->node);
    editor_.Cut(port);
  };
  for (const PortId to : open) {
    cache_.unfinished.insert(to.node);
    const std::optional<PortId> peer = editor_.Peer(to);
    const Node* seen = editor_.base().Find(to.node);
    if (seen == nullptr || seen->ports.size() != editor_.Find(to.node)->ports.size()) {
      std::ranges::for_each(PortsOf(to.node), leave_out);
    } else if (peer && !editor_.Find(peer->node)->IsSwitch() &&
               peer != SeenPeer(editor_.base(), to)) {
      leave_out(to);
    } else if (to == origin_ && peer) {
      cache_.unfinished.insert(peer->node);
    }
  }
  for (const Guid node : everything_ ? editor_.base().switches() : std::span<const Guid>()) {
    if (!visited_.contains(node)) cache_.unfinished.insert(node);
  }
}

// Traffic is forwarded by hardware, and SMPs are answered by firmware. So a silent switch probably
// still carries traffic if a neighbour's link to it is Active, and taking it out would move routes
// that work. A switch that this pass has only just met has nothing to keep.
bool DiscoveryPass::KeepsCablesWhileSilent(Guid node) const {
  const Node* seen = editor_.base().Find(node);
  return seen != nullptr && !seen->absent_since &&
         std::ranges::any_of(editor_.Find(node)->ports, [this](const Port& port) {
           return port.LinkIsUp() &&
                  editor_.Find(port.peer->node)->port(port.peer->port).state == PortState::kActive;
         });
}

// Removes the cables of silent switches that carry no traffic, and of switches that no route leads
// to any more.
void DiscoveryPass::RemoveUnreachable() {
  const auto cut_off = [this](Guid node) {
    for (const PortId port : PortsOf(node)) editor_.Cut(port);
  };
  for (const Guid node : sender_.silent()) {
    if (!KeepsCablesWhileSilent(node)) cut_off(node);
  }

  std::set<Guid> suspects = editor_.TakeNodesThatLostCables();
  suspects.insert(sender_.silent().begin(), sender_.silent().end());
  for (const Node& node : everything_ ? editor_.base().nodes() : std::span<const Node>()) {
    if (node.absent_since) continue;
    if (!identified_.contains(node.guid)) suspects.insert(node.guid);
    for (const PortId port : node.IsSwitch() ? std::vector<PortId>() : PortsOf(node.guid)) {
      // A cable between two other adapters cannot be seen from here, so it is dropped.
      const std::optional<PortId> peer = editor_.Peer(port);
      if (peer && port != origin_ && peer != origin_ && !editor_.Find(peer->node)->IsSwitch()) {
        editor_.Cut(port);
      }
    }
  }
  for (const Guid suspect : suspects) {
    const Node& node = *editor_.Find(suspect);
    if (!node.IsSwitch() || std::ranges::none_of(node.ports, &Port::LinkIsUp)) continue;
    if (finder_.Find(suspect)) continue;
    for (const auto& [member, depth] : finder_.DepthsFrom(suspect)) cut_off(member);
  }
}

std::vector<PortId> DiscoveryPass::PortsOf(Guid node) const {
  std::vector<PortId> ports(editor_.Find(node)->ports.size() - 1, {.node = node});
  for (std::size_t i = 0; i < ports.size(); ++i) ports[i].port = static_cast<PortNum>(i + 1);
  return ports;
}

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
  has_found_fault_ |= far == SeenPeer(editor_.base(), port);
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
