#include "mapperd/opensm/logic/new_links.h"

#include <algorithm>

#include "mapperd/opensm/logic/link_loops.h"

namespace mapperd::opensm {
namespace {

// Time for the daemon to probe a link's ends and to draft a map with the link.
constexpr std::chrono::milliseconds kRefusalTime{500};
// Time for OpenSM to make a link Active, and for the daemon to see that even if its store hangs.
// This delays only the waves that move routes which the link would complete, or that could close a
// loop through the link.
constexpr std::chrono::seconds kActivationRefusalTime{5};

bool MapHas(const SwitchPaths& paths, PortId end) {
  const auto path = paths.find(end.node);
  return path != paths.end() && std::ranges::count(path->second.unlinked_ports, end.port) == 0;
}

}  // namespace

bool MapHas(const SwitchPaths& paths, const SwitchLink& link) {
  return MapHas(paths, link.first) && MapHas(paths, link.second);
}

void NewLinks::OnSweep(std::span<const SwitchLink> active, std::span<const SwitchLink> opened) {
  open_.assign(active.begin(), active.end());
  open_.insert(open_.end(), opened.begin(), opened.end());
  if (!unacknowledged_.empty() || !activated_.empty() || !recent_.empty()) {
    const std::vector<PortId> active_ends = EndsOf(active);
    const auto has_failed = [&](const SwitchLink& link) {
      return !std::ranges::binary_search(active_ends, link.first);
    };
    std::erase_if(unacknowledged_, has_failed);
    std::erase_if(activated_, has_failed);
    std::erase_if(recent_, [&](const auto& entry) {
      return subnet_.Now() >= entry.first + kActivationRefusalTime || has_failed(entry.second);
    });
  }
  if (opened.empty()) return;
  for (const SwitchLink& link : opened) {
    activated_.push_back(link);
    recent_.emplace_back(subnet_.Now(), link);
  }
  for (const SwitchLink& link : LinksInUse(tables_.routes(), opened)) {
    unacknowledged_.push_back(link);
    first_refusal_ = kNever;
  }
}

void NewLinks::OnWave(const SwitchPaths& paths, std::span<const PortId> inactive) {
  std::erase_if(activated_, [&](const SwitchLink& link) {
    return (MapHas(paths, link.first) || MapHas(paths, link.second)) &&
           !std::ranges::binary_search(inactive, link.first);
  });
  activation_refusals_end_ = kNever;
  std::erase_if(unacknowledged_, [&](const SwitchLink& link) { return MapHas(paths, link); });
  if (unacknowledged_.empty()) first_refusal_ = kNever;
}

void NewLinks::Reset() {
  first_refusal_ = activation_refusals_end_ = kNever;
  activated_.clear();
  unacknowledged_.clear();
}

std::set<Guid> NewLinks::FindOutdated(const SwitchPaths& paths, const Routes& to) {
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
bool NewLinks::CouldCloseLoop(std::span<const SwitchLink> links, const Routes& to) const {
  const std::vector<PortId> on_loops = EndsOf(LinksOnLoops(
      {tables_.routes(), tables_.WithUnconfirmedWrites(to), tables_.NeverRead()}, open_));
  return std::ranges::any_of(links, [&](const SwitchLink& link) {
    return std::ranges::binary_search(on_loops, link.first);
  });
}

std::set<Guid> NewLinks::FindActivated(std::span<const PortId> inactive) {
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

std::vector<SwitchLink> NewLinks::FindUnmapped(const SwitchPaths& paths) const {
  // A wave whose map had the link took it out of `activated_`. But that map may have been from
  // before the link failed, and the next map may lack it. So recent links count too.
  std::vector<SwitchLink> links = activated_;
  for (const auto& [time, link] : recent_) {
    if (subnet_.Now() < time + kActivationRefusalTime) links.push_back(link);
  }
  std::erase_if(links, [&](const SwitchLink& link) { return MapHas(paths, link); });
  return links;
}

}  // namespace mapperd::opensm
