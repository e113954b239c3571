#include "core/verify/transition.h"

#include <algorithm>

#include "fmt/core.h"

namespace mapperd {

bool Transition::AddsNoLoop() const {
  return std::ranges::all_of(
      waves, [](const WaveReport& wave) { return !wave.loop && wave.credit_loop.empty(); });
}

std::uint64_t Transition::Dropped() const {
  std::uint64_t dropped = 0;
  for (const WaveReport& wave : waves) dropped += wave.dropped;
  return dropped;
}

std::vector<std::string> Describe(const Fabric& fabric, const Transition& transition) {
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < transition.waves.size(); ++i) {
    const WaveReport& wave = transition.waves[i];
    const auto say = [&](const std::string& finding) {
      lines.push_back(fmt::format("wave {} of {} {}", i + 1, transition.waves.size(), finding));
    };
    if (wave.loop) {
      say("could make a forwarding loop " + Describe(fabric, *wave.loop));
    } else if (!wave.credit_loop.empty()) {
      say("could make a credit loop: " + Describe(fabric, wave.credit_loop));
    }
    if (wave.dropped > 0) say(fmt::format("could cut off pairs of hosts: {}", wave.dropped));
  }
  return lines;
}

}  // namespace mapperd
