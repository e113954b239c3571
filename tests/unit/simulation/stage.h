// What every part of a simulation shares: the time, the random numbers, and the first violation.
#pragma once

#include <algorithm>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "core/tree/messages.h"
#include "fmt/core.h"

namespace mapperd::test {

using namespace std::chrono_literals;
using Duration = Instant::duration;
using MapPtr = std::shared_ptr<const Map>;

inline double Seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

// A bug put into the simulated parts on purpose, to show that a check can fail.
enum class Plant {
  kNone,
  kNoFence,
  kNoCompare,
  kActivateOnProposal,
  kForgetMinEpoch,
  kNoMajority,
  kProvisionalGoesHome,
  kIgnoreSwitches,
  kNeverAdopt,
  kIgnoreTimeout,
  kTrustAnyRole,
  kNoTick,
};

class Stage {
 public:
  Stage(std::uint64_t seed, Plant plant) : random_(seed), plant_(plant) {}

  Instant now() const { return now_; }
  void At(Instant at, std::function<void()> act) {
    events_.push_back({std::max(at, now_), ++serial_, std::move(act)});
    std::ranges::push_heap(events_, IsLater);
  }
  void After(Duration delay, std::function<void()> act) { At(now_ + delay, std::move(act)); }
  void Run(Duration time) {
    const Instant end = now_ + time;
    while (!events_.empty() && events_.front().at <= end && violation_.empty()) {
      std::ranges::pop_heap(events_, IsLater);
      const Event event = std::move(events_.back());
      events_.pop_back();
      now_ = event.at;
      event.act();
    }
    now_ = end;
  }
  std::uint64_t events() const { return serial_; }

  std::uint64_t Random() { return random_(); }
  int Below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  bool OneIn(int times) { return Below(times) == 0; }
  Duration UpTo(Duration limit) { return Duration(random_() % (limit.count() + 1)); }

  bool Has(Plant plant) const { return plant_ == plant; }
  // Ends the run unless `holds`.
  void Require(bool holds, const char* otherwise, int node) {
    if (holds || !violation_.empty()) return;
    violation_ = fmt::format("{} (node {}, at {:.3f} s)", otherwise, node, Seconds(now_ - kStart));
  }
  const std::string& violation() const { return violation_; }

 private:
  static constexpr Instant kStart{1h};
  struct Event {
    Instant at;
    std::uint64_t serial = 0;
    std::function<void()> act;
  };
  static constexpr auto IsLater = [](const Event& a, const Event& b) {
    return std::tie(a.at, a.serial) > std::tie(b.at, b.serial);
  };

  std::mt19937_64 random_;
  const Plant plant_;
  Instant now_ = kStart;
  std::uint64_t serial_ = 0;
  std::vector<Event> events_;  // A heap.
  std::string violation_;
};

}  // namespace mapperd::test
