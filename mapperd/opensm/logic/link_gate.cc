#include "mapperd/opensm/logic/link_gate.h"

#include <algorithm>

#include "mapperd/opensm/logic/link_loops.h"

namespace mapperd::opensm {
namespace {

// Time to compare the tables with the map, commit a new map and write its waves.
constexpr std::chrono::seconds kDaemonWait{5};
// After a wave that may not be its map's last, the check for loops waits for the next wave.
constexpr std::chrono::seconds kPauseBetweenWaves{1};

}  // namespace

void LinkGate::OnRoutesAdopted() {
  verified_.reset();
  has_adopted_ = true;
}

void LinkGate::WaitForDaemon() { wait_until_ = subnet_.Now() + kDaemonWait; }

void LinkGate::OnWave(std::shared_ptr<const SwitchPaths> paths, std::span<const PortId> inactive,
                      bool is_verified) {
  new_links_.OnWave(*paths, inactive);
  verified_ = is_verified ? std::move(paths) : nullptr;
  if (held_ports_.empty()) return;
  const Clock::time_point now = subnet_.Now();
  choose_again_at_ =
      is_verified ? now
                  : std::min(choose_again_at_, std::max(wait_until_, now + kPauseBetweenWaves));
}

void LinkGate::Reset() {
  verified_.reset();
  wait_until_ = {};
  choose_again_at_ = kNever;
  held_ports_.clear();
  new_links_.Reset();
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

  std::vector<SwitchLink> opened = pending_;
  std::erase_if(opened, [&](const SwitchLink& link) {
    return std::ranges::binary_search(held_ports_, link.first);
  });
  new_links_.OnSweep(active_, opened);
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
