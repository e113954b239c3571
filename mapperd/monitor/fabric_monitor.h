// Keeps a picture of the live fabric: it probes where news points, and everywhere else in the
// background, within the probe rate.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "common/base/clock.h"
#include "common/config/settings.h"
#include "core/formats/name_map.h"
#include "mapperd/discovery/prober.h"
#include "mapperd/install/installer.h"
#include "mapperd/monitor/health_monitor.h"
#include "mapperd/monitor/probe_budget.h"
#include "mapperd/monitor/sweep_detector.h"
#include "mapperd/monitor/trap_subscription.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// For one thread. Trouble with the local port goes on the board, and is tried again.
class FabricMonitor {
 public:
  // `interrupted` says that urgent news is waiting.
  FabricMonitor(const Settings& settings, NameMap names, StatusRegistry& registry,
                Interrupted interrupted);

  void Expect(const Fabric& known);  // The last map's fabric, before the first Look.
  void Rest();                       // Lets go of the local port, until the next Look.

  // What is present, with its mapped names. Null until the fabric has been discovered, and while it
  // cannot be reached.
  const Fabric* seen() const { return in_sight_ ? seen_.get() : nullptr; }

  // Follows the news, or else does the background work that is due. Each call is short, unless it
  // discovers the whole fabric.
  struct Sighting {
    bool changed = false;
    bool unannounced = false;  // No trap told of it, so OpenSM may not know.
    bool swept = false;        // In observe mode: the master has been at work.
  };
  Sighting Look(const SmEvents& news);
  Clock::time_point NextLook() const { return in_sight_ ? NextCheck().due : retry_at_; }
  void PostHealth() { health_.Post(); }  // After each Look, once nothing waits for its result.
  void Unsubscribe();

  // Whether the master is sweeping: by its plug-in's word, and by its count in observe mode.
  bool IsSweeping() const { return Clock::now() < sweeping_until_; }
  bool IsMasterAtWork() const { return IsSweeping() || meter_.IsSweeping(Clock::now()); }

  const ProbeBudget& paces() const { return paces_; }
  std::uint64_t probes_sent() const { return prober_ ? prober_->probes_sent() : 0; }

  // These blocks of the switches' own tables, or else all. Needs seen().
  std::vector<Table> ReadTables(std::span<const Guid> switches,
                                std::vector<std::uint16_t> blocks = {});
  // Reads a few blocks when that is due, and compares them with the map's.
  struct Sample {
    bool agrees = false;  // Some were read, and none differs.
    Blocks differing;
    bool is_cut_short = false;  // A switch's LinearFDBTop is below a LID in use.
  };
  Sample SampleTables(const Map& map);
  Clock::time_point NextSample() const { return samples_.due(); }
  void SampleAllTables();  // Hastens the samples until they have been over every block.

 private:
  struct Check {
    Clock::time_point due;
    absl::Status (FabricMonitor::*run)() = nullptr;
  };
  using Compare = std::function<absl::StatusOr<std::vector<Guid>>(std::span<const Guid>)>;

  absl::Status Open();
  void Close();
  absl::Status Discover();
  absl::Status FollowNews(const SmEvents& news);
  absl::Status FollowAddresses(const std::vector<opensm::Address>& addresses);
  absl::Status FollowDoubts(const std::set<Guid>& ports);

  // The background checks. The one that has been due the longest is next.
  Check NextCheck() const;
  absl::Status AttendToNotices();
  absl::Status ReadActivity();
  absl::Status ReadManagers();
  absl::Status PollRestless();
  absl::Status ScanRising();
  absl::Status Poll();
  absl::Status Scan();
  absl::Status Audit();
  absl::Status ReadCounters();
  absl::Status TakeTurn(RoundRobin& rota, std::span<const Guid> switches, const Compare& compare);
  absl::Status FollowUp(const absl::StatusOr<std::vector<Guid>>& differing);
  void NoteRestless(Guid node);
  void SetPaces();

  absl::Status Accept(absl::StatusOr<Fabric> fabric);

  const ProbeOptions options_;
  const Mode mode_;
  const int probe_rate_;
  const NameMap names_;
  StatusRegistry& registry_;
  const Interrupted interrupted_;
  std::unique_ptr<Prober> prober_;
  std::uint64_t probes_counted_ = 0;
  std::shared_ptr<const Fabric> seen_ = std::make_shared<const Fabric>();
  bool in_sight_ = false;
  Sighting sighting_;
  Clock::time_point retry_at_;
  Clock::time_point sweeping_until_;
  HealthWatch health_;

  // Observe mode has no plug-in to tell of traps and sweeps.
  Subscription subscription_;
  SweepMeter meter_;
  bool owes_quick_poll_ = false;
  bool may_poll_quickly_ = true;  // Not twice without a scan between.
  // No trap tells that a link has become Active, so those that are not are watched for a while.
  std::vector<Guid> rising_switches_;
  Clock::time_point rising_until_;

  // OpenSM mutes a switch that traps often, so one that has changed is polled until it is quiet.
  struct Restless {
    Clock::time_point until;
    int changes = 0;
  };
  std::map<Guid, Restless> restless_switches_;
  Clock::time_point calm_at_;  // When there was last none.
  Starvation starvation_;
  ProbeBudget paces_;
  RoundRobin restless_;
  RoundRobin rising_;
  RoundRobin polls_;
  RoundRobin scans_;
  RoundRobin audits_;
  RoundRobin samples_;
  RoundRobin counters_;
  Clock::time_point managers_due_;
  Clock::time_point activity_due_;
  // For the map of this epoch, each block's LIDs and their columns.
  Epoch indexed_{};
  std::map<std::uint16_t, std::vector<std::pair<int, std::size_t>>> columns_by_block_;
};

}  // namespace mapperd
