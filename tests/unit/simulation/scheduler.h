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

class Scheduler {
 public:
  explicit Scheduler(std::uint64_t seed) : random_(seed) {}

  Instant now() const { return now_; }
  Duration elapsed() const { return now_ - kStart; }
  void At(Instant at, std::function<void()> act) {
    events_.push_back({std::max(at, now_), ++serial_, std::move(act)});
    std::ranges::push_heap(events_, IsLater);
  }
  void After(Duration delay, std::function<void()> act) { At(now_ + delay, std::move(act)); }
  // Runs the events of the next `time`, or only until `is_done` returns true. An event may call it.
  void Run(Duration time, const std::function<bool()>& is_done = nullptr) {
    const Instant end = now_ + time;
    while (!events_.empty() && events_.front().at <= end && violation_.empty()) {
      std::ranges::pop_heap(events_, IsLater);
      const Event event = std::move(events_.back());
      events_.pop_back();
      now_ = event.at;
      event.act();
      if (is_done && is_done()) return;
    }
    now_ = std::max(now_, end);
  }
  std::uint64_t events() const { return serial_; }

  std::uint64_t Random() { return random_(); }
  int Below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  bool OneIn(int times) { return Below(times) == 0; }
  Duration UpTo(Duration limit) { return Duration(random_() % (limit.count() + 1)); }

  // Ends the run. Only the first call counts.
  void Fail(std::string violation) {
    if (violation_.empty()) violation_ = std::move(violation);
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
  Instant now_ = kStart;
  std::uint64_t serial_ = 0;
  std::vector<Event> events_;  // A heap.
  std::string violation_;
};

}  // namespace mapperd::test
