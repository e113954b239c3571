#include "mapperd/discovery/discovery_pass.h"

#include <algorithm>
#include <utility>

#include "fmt/core.h"
#include "mapperd/discovery/local_port.h"

namespace mapperd {
namespace {

// Ends a survey of a port that never holds still. Settling a duplicate GUID takes about half.
constexpr int kMaxExams = 10;

PortId Itself(Guid node) { return {node, PortNum{0}}; }

bool HasShape(const Node& node, const NodeInfo& info) {
  return node.kind == info.kind && node.ports.size() == info.ports + std::size_t{1};
}

std::optional<NodeInfo> NodeInfoIn(const Answer* answer) {
  return answer != nullptr ? DecodeNodeInfo(answer->payload) : std::nullopt;
}

// The port that holds the GUID which `info` gives.
PortId EndPortOf(const NodeInfo& info) {
  return info.kind == NodeKind::kSwitch ? Itself(info.guid) : PortId{info.guid, info.entry};
}

}  // namespace

Survey::Survey(Pipeline& pipeline, Lore& lore, const Fabric& seen, const Scope& scope,
               const NodeInfo& own, std::string own_name)
    : pipeline_(pipeline),
      lore_(lore),
      scope_(scope),
      own_(own),
      own_name_(std::move(own_name)),
      origin_(EndPortOf(own)),
      draft_(seen),
      // From a port that was not seen, nothing that was seen need be near.
      everything_(scope.everything || draft_.Find(own.guid) == nullptr ||
                  (own.kind != NodeKind::kSwitch && !draft_.Peer(origin_))),
      finder_(draft_, origin_, lore.depths),
      courier_(pipeline, finder_, scope.hurry,
               [this](Guid node, const Wear& tried) { OnDoubt(node, tried); }),
      reader_(courier_, draft_) {}

absl::Status Survey::Run(const std::function<bool()>& interrupted) {
  if (absl::Status status = Enter(interrupted); !status.ok()) return status;
  Begin();
  if (absl::Status status = Settle(interrupted); !status.ok()) return status;
  bool misled = false;
  courier_.CheckRoutes([&](Guid) { misled = true; });
  if (absl::Status status = pipeline_.Run(interrupted); !status.ok()) return status;
  if (misled) return absl::AbortedError("cables keep moving while the fabric is read; try again");
  Prune();
  if (own_.kind == NodeKind::kSwitch || draft_.Peer(origin_)) return absl::OkStatus();
  return absl::UnavailableError(
      fmt::format("the switch at {} has stopped answering: check it and the cable", own_name_));
}

// Every route starts with our own cable, so it is checked before anything else is asked.
absl::Status Survey::Enter(const std::function<bool()>& interrupted) {
  Record(own_);
  courier_.Met(own_.guid, {});
  if (own_.kind == NodeKind::kSwitch) {
    if (everything_) Visit(own_.guid);
    return absl::OkStatus();
  }
  Examine(origin_);
  if (absl::Status status = Settle(interrupted); !status.ok()) return status;
  const Note note = notes_[origin_];
  if (note.reading && note.reading->state == PortState::kDown) return LinkDownError(own_name_);
  if (!note.confirmed || !draft_.Peer(origin_)) {
    return absl::UnavailableError(
        fmt::format("the link on {} is up, but nothing answers on it: check the switch, and set "
                    "m_key if the subnet manager uses one",
                    own_name_));
  }
  return absl::OkStatus();
}

void Survey::ReadOwnAdapter() {
  const bool thorough = everything_ || scope_.deep.contains(draft_.Peer(origin_)->node) ||
                        std::ranges::count(scope_.end_ports, own_.port_guid) > 0;
  const bool renumbered =
      std::exchange(draft_.Edit(origin_).guid, own_.port_guid) != own_.port_guid;
  if (thorough || renumbered || ChangedSinceSeen(origin_)) {
    reader_.ReadAdapter(Itself(own_.guid), origin_, thorough);
  }
}

void Survey::Begin() {
  for (const Guid guid : scope_.end_ports) {
    const EndPort* end = draft_.base().FindEndPort(guid);
    if (end == nullptr || !end->present || everything_) continue;
    if (end->role == EndPort::Role::kSwitch) {
      reader_.ReadSwitch(end->id.node, true);
    } else if (const auto near = draft_.Peer(end->id); near && end->id != origin_) {
      notes_[*near].deep = true;
      Reexamine(*near);
    }
  }
  for (const Guid guid : scope_.switches) {
    if (const Node* node = draft_.Find(guid); node != nullptr && node->IsSwitch()) Visit(guid);
  }
}

// A disputed port is asked again once all that bears on it has been read.
absl::Status Survey::Settle(const std::function<bool()>& interrupted) {
  while (true) {
    if (absl::Status status = pipeline_.Run(interrupted); !status.ok()) return status;
    if (disputed_.empty()) return absl::OkStatus();
    for (const PortId near : std::exchange(disputed_, {})) {
      notes_[near].dispute = Dispute::kHeard;
      Reexamine(near);
    }
  }
}

void Survey::Prune() {
  const auto cut_off = [this](Guid node) {
    for (const PortId port : PortsOf(node)) draft_.Cut(port);
  };
  for (const Guid node : courier_.Silent()) cut_off(node);

  std::vector<Guid> suspects = draft_.TakeBereft();
  for (const Node& node : everything_ ? draft_.base().nodes() : std::span<const Node>()) {
    if (node.absent_since) continue;
    if (!met_.contains(node.guid)) suspects.push_back(node.guid);
    for (const PortId port : node.IsSwitch() ? std::vector<PortId>() : PortsOf(node.guid)) {
      // Only its own two ends can see a cable between adapters.
      const std::optional<PortId> peer = draft_.Peer(port);
      if (peer && port != origin_ && peer != origin_ && !draft_.Find(peer->node)->IsSwitch()) {
        draft_.Cut(port);
      }
    }
  }
  std::ranges::sort(suspects);
  suspects.erase(std::ranges::unique(suspects).begin(), suspects.end());
  for (const Guid suspect : suspects) {
    const Node& node = *draft_.Find(suspect);
    if (!node.IsSwitch() || std::ranges::none_of(node.ports, &Port::LinkIsUp)) continue;
    if (finder_.Find(suspect)) continue;
    for (const auto& [member, depth] : finder_.Flood(suspect)) cut_off(member);
  }
}

std::vector<PortId> Survey::PortsOf(Guid node) const {
  std::vector<PortId> ports(draft_.Find(node)->ports.size() - 1, {.node = node});
  for (std::size_t i = 0; i < ports.size(); ++i) ports[i].port = static_cast<PortNum>(i + 1);
  return ports;
}

void Survey::Visit(Guid node) {
  if (!visited_.insert(node).second) return;
  const bool deep = everything_ || scope_.deep.contains(node);
  reader_.ReadSwitch(node, deep);
  if (!met_.contains(node)) {
    // Splitting a switch's ports changes their number, which only NodeInfo tells.
    courier_.Ask({.to = Itself(node),
                  .attribute = Attribute::kNodeInfo,
                  .done = [this, node](const Answer* answer) {
                    const std::optional<NodeInfo> info = NodeInfoIn(answer);
                    if (!info || info->guid != node || info->kind != NodeKind::kSwitch) return;
                    if (Record(*info)) Revisit(node);
                  }});
  }
  for (const PortId port : PortsOf(node)) {
    notes_[port].deep |= deep;
    Examine(port);
  }
}

void Survey::Revisit(Guid node) {
  reader_.Forget(node);
  visited_.erase(node);
  for (const PortId port : PortsOf(node)) notes_[port].examined = false;
  Visit(node);
}

// Reads a port, and finds out what is behind it, unless that has been begun.
void Survey::Examine(PortId port) {
  Note& note = notes_[port];
  // No packet passes through an adapter: its ports are seen from their switches.
  if (note.examined || (!draft_.Find(port.node)->IsSwitch() && port != origin_)) return;
  if (++note.exams > kMaxExams) return;
  note.examined = true;
  note.reading.reset();
  reader_.ReadPort(Itself(port.node), port,
                   [this, port](const PortInfo* info) { OnReading(port, info); });
}

void Survey::Reexamine(PortId port) {
  Note& note = notes_[port];
  note.examined = note.confirmed = false;
  Examine(port);
}

void Survey::OnReading(PortId port, const PortInfo* info) {
  if (info != nullptr) notes_[port].reading = *info;
  if (info != nullptr && info->state == PortState::kDown) {
    lore_.mute.erase(port);
    lore_.duplicates.erase(port);
    return Unplug(port);
  }
  const bool linked = draft_.Peer(port).has_value();
  if (linked && info != nullptr) SetLink(draft_.Edit(port), *info);
  if ((linked || info != nullptr) && !notes_[port].confirmed) Identify(port);
}

// The far end may have been plugged into something else, or have gone with its whole switch.
void Survey::Unplug(PortId port) {
  const std::optional<PortId> far = draft_.Peer(port);
  if (!far) return;
  draft_.Cut(port);
  notes_[port].confirmed = false;
  Reexamine(*far);
}

void Survey::Identify(PortId near) {
  const std::optional<PortInfo>& reading = notes_[near].reading;
  const auto mute = lore_.mute.find(near);
  const bool still_mute = mute != lore_.mute.end() && reading && mute->second == reading->state;
  const auto done = [this, near](const Answer* answer) {
    const std::optional<NodeInfo> info = NodeInfoIn(answer);
    if (info && info->entry != PortNum{0}) {
      OnNeighbour(near, *info, answer->route);
    } else if (!notes_[near].confirmed && !courier_.IsSilent(near.node)) {
      OnMute(near);
    }
  };
  courier_.Ask({.to = near,
                .attribute = Attribute::kNodeInfo,
                .effort = near == origin_              ? Effort::kInsist
                          : still_mute && scope_.hurry ? Effort::kGlance
                                                       : Effort::kNormal,
                // In most cases the far end has asked meanwhile, which saves a probe on each link.
                .needed = [this, near] { return !notes_[near].confirmed; },
                .done = done});
}

void Survey::OnMute(PortId near) {
  const std::optional<PortInfo> reading = notes_[near].reading;
  if (reading) lore_.mute[near] = reading->state;
  const std::optional<PortId> far = draft_.Peer(near);
  if (!far || near == origin_) return;
  // A link that fell back to Init was down in between, and may lead anywhere now.
  const Port* seen = draft_.base().Find(near);
  if (reading && reading->state == PortState::kInit && seen != nullptr &&
      seen->state > PortState::kInit) {
    return Unplug(near);
  }
  if (!draft_.Find(far->node)->IsSwitch()) return;
  everything_ ? Visit(far->node) : Examine(*far);
}

bool Survey::ChangedSinceSeen(PortId port) {
  const Port* seen = draft_.base().Find(port);
  const Port& now = draft_.Edit(port);
  return seen == nullptr || seen->peer != now.peer || seen->state != now.state ||
         seen->lanes != now.lanes || seen->speed != now.speed || seen->mtu != now.mtu;
}

void Survey::OnNeighbour(PortId near, const NodeInfo& info, const DirectedRoute& route) {
  lore_.mute.erase(near);
  if (!MayClaim(near, info)) return;
  const bool is_new = Record(info);
  // The switch that we asked through may have lost ports since.
  if (Raw(near.port) >= draft_.Find(near.node)->ports.size()) return;
  const PortId far{info.guid, info.entry};

  bool changed = draft_.Peer(near) != far;
  if (changed) {
    Unplug(near);
    Unplug(far);
    draft_.Link(near, far);
    // Until the far end has been read, it is taken to be like this one.
    if (const auto& reading = notes_[near].reading) {
      for (const PortId end : {near, far}) SetLink(draft_.Edit(end), *reading);
    }
    if (const auto& reading = notes_[far].reading) SetLink(draft_.Edit(far), *reading);
  }
  for (const PortId end : {near, far}) {
    notes_[end].confirmed = true;
    lore_.duplicates.erase(end);
  }
  changed |= ChangedSinceSeen(near);
  if (near == origin_) ReadOwnAdapter();

  if (info.kind != NodeKind::kSwitch) {
    changed |= std::exchange(draft_.Edit(far).guid, info.port_guid) != info.port_guid;
    const bool deep = everything_ || notes_[near].deep;
    if (changed || deep) reader_.ReadAdapter(near, far, deep);
    return;
  }
  const bool was_silent = courier_.IsSilent(far.node);
  courier_.Met(far.node, route);
  lore_.depths.try_emplace(far.node, route.size() - (origin_.port == PortNum{0} ? 0 : 1));
  // One that was cut off until this link was found has failed all that it was asked.
  if (is_new || was_silent) {
    Revisit(far.node);
  } else if (everything_) {
    Visit(far.node);
  } else if (changed) {
    Examine(far);
  }
}

// An answer that contradicts the draft means a cable that was moved, or two nodes with one GUID.
// The difference shows when the old place is read again: only a duplicate is still there.
bool Survey::MayClaim(PortId near, const NodeInfo& info) {
  const Node* node = draft_.Find(info.guid);
  if (node == nullptr) return true;
  const PortId far{info.guid, info.entry};
  const bool same_shape = HasShape(*node, info);
  const std::optional<PortId> holder = draft_.Peer(far);
  const Note far_note = notes_[far];
  const bool read_down = far_note.reading && far_note.reading->state == PortState::kDown;
  if (same_shape && (holder ? holder == near : !read_down)) return true;

  const Dispute dispute = notes_[near].dispute;
  if (dispute == Dispute::kNone) {
    notes_[near].dispute = Dispute::kWaiting;
    disputed_.push_back(near);
    for (const PortId port : same_shape ? std::vector{far} : PortsOf(info.guid)) {
      if (const std::optional<PortId> peer = draft_.Peer(port)) Reexamine(*peer);
      if (same_shape) Reexamine(port);
    }
  }
  if (dispute != Dispute::kHeard) return false;
  if (same_shape ? !far_note.confirmed && !read_down : !met_.contains(info.guid)) return true;

  lore_.duplicates[near] = info.guid;
  Unplug(near);
  // Links that were found from their other ends may belong to either switch.
  if (draft_.Find(info.guid)->IsSwitch() && doubled_.insert(info.guid).second) {
    for (const PortId port : PortsOf(info.guid)) Reexamine(port);
  }
  return false;
}

bool Survey::Record(const NodeInfo& info) {
  met_.insert(info.guid);
  const Node* known = draft_.Find(info.guid);
  const bool is_new = known == nullptr || !HasShape(*known, info);
  if (is_new) {
    for (const PortId port : known != nullptr ? PortsOf(info.guid) : std::vector<PortId>()) {
      Unplug(port);
    }
    draft_.Put({.guid = info.guid, .kind = info.kind, .ports = std::vector<Port>(info.ports + 1)});
  }
  Node& node = draft_.Edit(info.guid);
  node.system_image = info.system_image;
  node.vendor_id = info.vendor_id;
  node.device_id = info.device_id;
  if (node.IsSwitch()) {
    node.ports[0].guid = info.port_guid;
    node.ports[0].state = PortState::kActive;
  }
  return is_new;
}

// Timeouts would take long to prove that a switch is gone. Its neighbours can say so at once, and
// the switches on the way can tell of a fault that hides it.
void Survey::OnDoubt(Guid node, const Wear& tried) {
  std::vector<PortId> witnesses;
  for (const auto& [port, uses] : tried) {
    if (port.port != PortNum{0}) witnesses.push_back(port);
  }
  std::ranges::sort(witnesses);
  for (const PortId port : PortsOf(node)) {
    if (const std::optional<PortId> peer = draft_.Peer(port)) witnesses.push_back(*peer);
  }
  for (const PortId witness : witnesses) {
    if (witness.node != node) Examine(witness);
  }
}

}  // namespace mapperd
