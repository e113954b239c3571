// What every part of a storm shares: the scheduler, the log of events, and the planted bug.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "tests/unit/simulation/scheduler.h"

namespace mapperd::storm {

using namespace std::chrono_literals;
using test::Duration;
using test::MapPtr;

// The ways in which a storm can break a promise.
enum class Violation {
  kRebootDisturbs,
  kWorkingRouteMoved,
  kNotHome,
  kUnreachable,
  kForwardingLoop,
  kCreditLoop,
  kDropped,
  kRepairUndone,
};

enum class Sweeps { kFull, kLocal };  // The setting `local_sweeps`.

// A bug that is put between the product's parts on purpose, to show that a check can fail.
enum class Plant {
  kNone,
  kRewriteChangedSwitches,  // OpenSM rewrites the whole LFT of a switch with a changed port.
  kRouteFromScratch,        // Each draft is routed from nothing.
  kForgetHomes,             // Each draft takes its routes for its homes.
  kRepairNothing,           // The installer is given maps that have the first routes.
  kOneWave,                 // The installer writes a map in one wave.
  kBlankFirst,              // The installer blanks the entries that are to change.
  kActivateHeldLinks,       // OpenSM ignores the plug-in's wish to keep links in Init.
  kNoRetry,                 // The installer never hears that a wave has failed.
  kAssumeMftsWritten,       // The plug-in takes each MFT write for confirmed at once.
};

class World : public test::Scheduler {
 public:
  World(std::uint64_t seed, Sweeps sweeps, Plant plant)
      : Scheduler(seed), sweeps_(sweeps), plant_(plant) {}

  Sweeps sweeps() const { return sweeps_; }
  bool Has(Plant plant) const { return plant_ == plant; }
  Duration Between(Duration least, Duration most) { return least + UpTo(most - least); }
  bool Chance(int percent) { return percent > 0 && Below(100) < percent; }

  void Log(std::string_view text) {
    if (!broken_) log_ += fmt::format("{:9.4f} {}\n", test::Seconds(elapsed()), text);
  }
  const std::string& log() const { return log_; }

  // Ends the run. Only the first call counts.
  void Break(Violation violation, const std::string& text) {
    Log("BROKEN: " + text);
    if (!broken_) broken_ = violation;
    Fail(text);
  }
  std::optional<Violation> broken() const { return broken_; }

  // Counts what has happened, so that a test can tell that its storms reach the hard cases.
  void Count(const std::string& what) { ++counts_[what]; }
  const std::map<std::string, std::uint64_t>& counts() const { return counts_; }

 private:
  const Sweeps sweeps_;
  const Plant plant_;
  std::string log_;
  std::optional<Violation> broken_;
  std::map<std::string, std::uint64_t> counts_;
};

// Schedules the work of one simulated process. What is pending when this is destroyed never runs.
class Timers {
 public:
  explicit Timers(World& world) : world_(world) {}

  void At(Instant at, std::function<void()> act) {
    world_.At(at, [alive = std::weak_ptr(alive_), act = std::move(act)] {
      if (!alive.expired()) act();
    });
  }
  void After(Duration delay, std::function<void()> act) {
    At(world_.now() + delay, std::move(act));
  }
  // For a callback that someone else keeps.
  template <typename Act>
  auto WhileAlive(Act act) const {
    return [alive = std::weak_ptr(alive_), act = std::move(act)](const auto&... arguments) {
      if (!alive.expired()) act(arguments...);
    };
  }

 private:
  World& world_;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace mapperd::storm
