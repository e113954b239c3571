// Keeps the links of a node that is silent for a short time.
//
// A sweep takes down every Active link whose far end does not answer. A switch whose firmware is
// busy for some seconds goes on forwarding, so that would break routes that work.
#pragma once

#include <algorithm>
#include <map>
#include <set>

#include "mapperd/opensm/logic/subnet.h"

namespace mapperd::opensm {

class SilentPeers {
 public:
  // Returns those of `ports` that this sweep must leave Active. `ports` are the Active ports whose
  // peers have not answered it.
  std::vector<PortId> KeptPorts(std::span<const PortId> ports, Clock::time_point now) {
    std::map<PortId, Clock::time_point> earlier = std::exchange(silent_since_, {});
    std::vector<PortId> kept;
    for (const PortId& port : ports) {
      const Clock::time_point since = earlier.try_emplace(port, now).first->second;
      silent_since_[port] = since;
      if (now - since < kLongestSilence) kept.push_back(port);
    }
    sweep_at_ = kept.empty() ? kNever : now + kSweepInterval;
    return kept;
  }

  // Returns `found`, which are this sweep's links, with the last sweep's links at the ports `kept`.
  // The result is ascending, and each link in it is marked as Active.
  std::vector<SwitchLink> WithKeptLinks(std::vector<SwitchLink> found,
                                        std::span<const PortId> kept) {
    for (SwitchLink& link : found) link.is_active = true;
    const std::set<PortId> ports(kept.begin(), kept.end());
    std::ranges::copy_if(links_, std::back_inserter(found), [&](const SwitchLink& link) {
      return ports.contains(link.first) || ports.contains(link.second);
    });
    std::ranges::sort(found);
    return links_ = std::move(found);
  }

  // Returns true once, when it is time to look for the silent nodes again. No trap announces that a
  // node answers again.
  bool WantsSweep(Clock::time_point now) {
    if (now < sweep_at_) return false;
    sweep_at_ = kNever;
    return true;
  }

 private:
  // After this the node is taken to have hung. Its links go down, and its routes are repaired.
  static constexpr std::chrono::seconds kLongestSilence{15};
  static constexpr std::chrono::seconds kSweepInterval{1};

  std::map<PortId, Clock::time_point> silent_since_;
  std::vector<SwitchLink> links_;
  Clock::time_point sweep_at_ = kNever;
};

}  // namespace mapperd::opensm
