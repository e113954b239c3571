#include "mapperd/opensm/logic/link_gate.h"

#include <algorithm>

#include "mapperd/opensm/logic/link_loops.h"

namespace mapperd::opensm {
namespace {

// Time to compare the tables with the map, commit a new map and write its waves.
constexpr std::chrono::seconds kDaemonWait{5};
// Time for the daemon to probe a link's ends and to draft a map with the link.
constexpr std::chrono::milliseconds kRefusalTime{500};
// Time for OpenSM to make a link Active, and for the daemon to see that even if its store hangs.
// This delays only the waves that move routes which the link would complete, or that could close a
// loop through the link.
constexpr std::chrono::seconds kActivationRefusalTime{5};
// After a wave that may not be its map's last, the check for loops waits for the next wave.
constexpr std::chrono::seconds kPauseBetweenWaves{1};

bool MapHas(const SwitchPaths& paths, PortId end) {
  const auto path = paths.find(end.node);
  return path != paths.end() && std::ranges::count(path->second.unlinked_ports, end.port) == 0;
}

bool MapHas(const SwitchPaths& paths, const SwitchLink& link) {
  return MapHas(paths, link.first) && MapHas(paths, link.second);
}

}  // namespace

void LinkGate::OnRoutesAdopted() {
  verified_.reset();
  has_adopted_ = true;
}

void LinkGate::WaitForDaemon() { wait_until_ = subnet_.Now() + kDaemonWait; }

void LinkGate::OnWave(SwitchPaths paths, std::span<const PortId> inactive, bool is_verified) {
  std::erase_if(activated_, [&](const SwitchLink& link) {
    return (MapHas(paths, link.first) || MapHas(paths, link.second)) &&
           !std::ranges::binary_search(inactive, link.first);
  });
  activation_refusals_end_ = kNever;
  std::erase_if(unacknowledged_, [&](const SwitchLink& link) { return MapHas(paths, link); });
  if (unacknowledged_.empty()) first_refusal_ = kNever;
  verified_ = is_verified ? std::optional(std::move(paths)) : std::nullopt;
  if (held_ports_.empty()) return;
  const Clock::time_point now = subnet_.Now();
  choose_again_at_ =
      is_verified ? now
                  : std::min(choose_again_at_, std::max(wait_until_, now + kPauseBetweenWaves));
}

void LinkGate::Reset() {
  verified_.reset();
  wait_until_ = {};
  choose_again_at_ = first_refusal_ = activation_refusals_end_ = kNever;
  activated_.clear();
  held_ports_.clear();
  unacknowledged_.clear();
}

std::set<Guid> LinkGate::FindOutdated(const SwitchPaths& paths, const Routes& to) {
  std::vector<SwitchLink> lacking = unacknowledged_;
  std::erase_if(lacking, [&](const SwitchLink& link) { return MapHas(paths, link); });
  if (lacking.empty()) return {};
  first_refusal_ = std::min(first_refusal_, subnet_.Now());
  const Clock::duration waited = subnet_.Now() - first_refusal_;
  if (waited >= kActivationRefusalTime) {
    unacknowledged_.clear();
    return {};
  }
  if (waited >= kRefusalTime && !CouldCloseLoop(lacking, to)) return {};
  std::set<Guid> ends;
  for (const PortId& end : EndsOf(lacking)) ends.insert(end.node);
  return ends;
}

// Whether one of `links` could lie on a loop while a wave writes the routes `to`.
bool LinkGate::CouldCloseLoop(std::span<const SwitchLink> links, const Routes& to) const {
  const std::vector<PortId> on_loops = EndsOf(LinksOnLoops(
      {tables_.routes(), tables_.WithUnconfirmedWrites(to), tables_.NeverRead()}, OpenLinks()));
  return std::ranges::any_of(links, [&](const SwitchLink& link) {
    return std::ranges::binary_search(on_loops, link.first);
  });
}

std::set<Guid> LinkGate::FindActivated(std::span<const PortId> inactive) {
  std::set<Guid> ends;
  for (const SwitchLink& link : activated_) {
    if (std::ranges::binary_search(inactive, link.first)) {
      ends.insert({link.first.node, link.second.node});
    }
  }
  if (ends.empty()) return ends;
  activation_refusals_end_ =
      std::min(activation_refusals_end_, subnet_.Now() + kActivationRefusalTime);
  if (subnet_.Now() < activation_refusals_end_) return ends;
  activated_.clear();
  return {};
}

std::vector<SwitchLink> LinkGate::FindUnmapped(const SwitchPaths& paths) const {
  // A wave whose map had the link took it out of `activated_`. But that map may have been from
  // before the link failed, and the next map may lack it. So recent links count too.
  std::vector<SwitchLink> links = activated_;
  for (const auto& [time, link] : recent_) {
    if (subnet_.Now() < time + kActivationRefusalTime) links.push_back(link);
  }
  std::erase_if(links, [&](const SwitchLink& link) { return MapHas(paths, link); });
  return links;
}

std::vector<SwitchLink> LinkGate::OpenLinks() const {
  std::vector<SwitchLink> links = active_;
  for (const SwitchLink& link : pending_) {
    if (!std::ranges::binary_search(held_ports_, link.first)) links.push_back(link);
  }
  return links;
}

void LinkGate::Decide() {
  active_.clear();
  pending_.clear();
  for (const SwitchLink& link : subnet_.Links()) {
    (link.is_active ? active_ : pending_).push_back(link);
  }
  held_ports_ = EndsOf(Choose());
  const bool is_waiting = !held_ports_.empty() && subnet_.Now() < wait_until_;
  choose_again_at_ = is_waiting ? wait_until_ : kNever;
  if (held_ports_.empty()) {
    has_adopted_ = false;
    wait_until_ = {};
  }

  if (!unacknowledged_.empty() || !activated_.empty() || !recent_.empty()) {
    const std::vector<PortId> active_ends = EndsOf(active_);
    const auto has_failed = [&](const SwitchLink& link) {
      return !std::ranges::binary_search(active_ends, link.first);
    };
    std::erase_if(unacknowledged_, has_failed);
    std::erase_if(activated_, has_failed);
    std::erase_if(recent_, [&](const auto& entry) {
      return subnet_.Now() >= entry.first + kActivationRefusalTime || has_failed(entry.second);
    });
  }
  if (pending_.empty()) return;
  for (const SwitchLink& link : pending_) {
    if (std::ranges::binary_search(held_ports_, link.first)) continue;
    activated_.push_back(link);
    recent_.emplace_back(subnet_.Now(), link);
  }
  for (const SwitchLink& link : LinksInUse(tables_.routes(), pending_)) {
    if (std::ranges::binary_search(held_ports_, link.first)) continue;
    unacknowledged_.push_back(link);
    first_refusal_ = kNever;
  }
}

bool LinkGate::WantsSweep() {
  if (subnet_.Now() < choose_again_at_) return false;
  choose_again_at_ = subnet_.Now() < wait_until_ ? wait_until_ : kNever;
  if (std::ranges::includes(EndsOf(Choose()), held_ports_)) return false;
  choose_again_at_ = kNever;
  return true;
}

bool LinkGate::IsVerified(std::span<const SwitchLink> links) const {
  return verified_ && std::ranges::all_of(
                          links, [&](const SwitchLink& link) { return MapHas(*verified_, link); });
}

// Returns the pending links that must stay in Init.
std::vector<SwitchLink> LinkGate::Choose() const {
  if (pending_.empty()) return {};
  if (subnet_.Now() < wait_until_ && !IsVerified(pending_)) return pending_;

  // Nothing can be said about a switch that has not confirmed its table.
  std::set<Guid> unconfirmed;
  for (const Switch& target : subnet_.Switches()) {
    if (!tables_.IsConfirmed(target)) unconfirmed.insert(target.node);
  }
  std::vector<SwitchLink> held;
  std::vector<SwitchLink> others;
  for (const SwitchLink& link : pending_) {
    const bool is_unknown =
        unconfirmed.contains(link.first.node) || unconfirmed.contains(link.second.node);
    (is_unknown ? held : others).push_back(link);
  }

  const Routes& routes = tables_.routes();
  std::vector<SwitchLink> links = LinksInUse(routes, others);
  const bool is_verified = IsVerified(links);
  // A daemon may have put adopted entries in its map as they were, with a loop.
  if (links.empty() || (is_verified && !has_adopted_)) return held;
  // Tables that were taken over with a credit loop keep that loop until an admin replaces them.
  if (is_verified && !LinksOnLoops({routes, routes}, active_).empty()) return held;
  links.insert(links.end(), active_.begin(), active_.end());
  const std::vector<SwitchLink> on_loops =
      LinksOnLoops({routes, tables_.WithUnconfirmedWrites(), tables_.NeverRead()}, links);
  for (const SwitchLink& link : on_loops) {
    if (!link.is_active) held.push_back(link);
  }
  return held;
}

}  // namespace mapperd::opensm
