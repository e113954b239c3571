// The course of a pass: what it starts with, when it stops, and what it keeps at its end.
#include "mapperd/discovery/discovery_pass.h"

#include <algorithm>
#include <utility>

#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "mapperd/discovery/local_port.h"

namespace mapperd {
namespace {

// The end port that has the port GUID in `info`.
PortId EndPortOf(const NodeInfo& info) {
  return {info.guid, info.kind == NodeKind::kSwitch ? PortNum{0} : info.entry};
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
           editor_.Peer(origin_) == SeenPeer(origin_) &&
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
  const std::optional<PortId> peer = SeenPeer(origin_);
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
    } else if (peer && !editor_.Find(peer->node)->IsSwitch() && peer != SeenPeer(to)) {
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

std::optional<PortId> DiscoveryPass::SeenPeer(PortId port) const {
  const Port* found = editor_.base().Find(port);
  return found != nullptr && found->LinkIsUp() ? found->peer : std::nullopt;
}

std::vector<PortId> DiscoveryPass::PortsOf(Guid node) const {
  std::vector<PortId> ports(editor_.Find(node)->ports.size() - 1, {.node = node});
  for (std::size_t i = 0; i < ports.size(); ++i) ports[i].port = static_cast<PortNum>(i + 1);
  return ports;
}

}  // namespace mapperd
