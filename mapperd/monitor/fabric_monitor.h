// Keeps an up-to-date picture of the live fabric. It probes at once where a trap points, and probes
// everywhere else in the background, within the probe rate (see probe_budget.h).
//
// Traps are handled here, in FabricMonitor::HandleSmEvents(). They arrive in one of two ways:
//   - In route mode, the OpenSM plug-in (mapperd/opensm/plugin_shell.cc) sends each link trap
//     to mapperd/install, which makes SmEvents of it. The coordinator passes those to Probe().
//   - In observe mode, the SA forwards traps as notices, and trap_subscription.h turns those into
//     SmEvents.
// A trap only says where to look. The monitor reads the ports of the switch that trapped, and the
// coordinator makes the next map from what the ports themselves answer.
#pragma once

#include <map>
#include <memory>

#include "common/base/clock.h"
#include "common/config/settings.h"
#include "core/formats/name_map.h"
#include "mapperd/discovery/prober.h"
#include "mapperd/install/installer.h"
#include "mapperd/monitor/health_monitor.h"
#include "mapperd/monitor/lft_sampler.h"
#include "mapperd/monitor/m_key_files.h"
#include "mapperd/monitor/probe_budget.h"
#include "mapperd/monitor/sweep_detector.h"
#include "mapperd/monitor/trap_subscription.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// Use it from one thread. A failure of the local port is reported as a problem in the
// StatusRegistry, and the port is opened again a second later. A switch that does not answer is
// reported there too.
class FabricMonitor {
 public:
  // `interrupted` returns true while urgent SmEvents are waiting. Long background checks then stop.
  FabricMonitor(const Settings& settings, NameMap names, StatusRegistry& registry,
                Interrupted interrupted);

  // Supplies the last map's fabric. The next Probe() discovers the whole fabric, and seen() is null
  // until then.
  void SetKnownFabric(const Fabric& known);
  // Unsubscribes, and closes the local port until the next Probe().
  void ClosePort();

  // The nodes and links that are present, with the names from the node-name map. Null until the
  // fabric has been discovered, and while it cannot be reached.
  const Fabric* seen() const { return is_reachable_ ? seen_.get() : nullptr; }

  // In observe mode: the SA has sent notices that Probe() has yet to handle.
  bool has_notices() const { return prober_ && prober_->has_notices(); }

  struct ProbeResult {
    bool changed = false;  // seen() has changed.
    // The switches at which a background check has found a change that OpenSM may not know of.
    std::set<Guid> unannounced;
    bool swept = false;  // In observe mode: the switches' LFTs may have changed.
  };
  // Handles `events`, or, if there are none, runs the background check that is due. Each call is
  // short, unless it has to discover the whole fabric.
  ProbeResult Probe(const SmEvents& events);
  Clock::time_point NextProbe() const { return is_reachable_ ? NextCheck().due : retry_at_; }
  // Call after each Probe(), once no repair is waiting.
  void PublishHealth() { health_.Publish(); }
  void Unsubscribe();

  // Whether the master SM is in a heavy sweep. IsSweeping() knows only what the plug-in has
  // reported. IsMasterBusy() also goes by ActCount, which observe mode reads.
  bool IsSweeping() const { return Clock::now() < sweeping_until_; }
  bool IsMasterBusy() const { return IsSweeping() || sweep_detector_.IsSweeping(Clock::now()); }

  const ProbeBudget& budget() const { return budget_; }
  std::uint64_t probes_sent() const { return prober_ ? prober_->probes_sent() : 0; }

  // Reads these blocks of the switches' LFTs, or all blocks if none is given. seen() must not be
  // null.
  std::vector<Table> ReadTables(std::span<const Guid> switches,
                                std::vector<std::uint16_t> blocks = {});
  // Whether the switch is in seen() only because its neighbours' links to it are Active.
  bool IsSilent(Guid node) const { return silent_.contains(node); }
  // As in Prober. seen() must not be null.
  Replies GetAttributes(std::span<const AttributeQuery> queries);
  Replies QuerySa(std::span<const Datagram> requests);

  // If a sample is due, reads a few LFT blocks and compares them with the routes of `map`.
  LftSample SampleTables(const Map& map);
  Clock::time_point NextSample() const { return samples_.due(); }
  void SampleAllTables();  // Samples faster until every block has been read once.

 private:
  struct Check {
    Clock::time_point due;
    absl::Status (FabricMonitor::*run)() = nullptr;
  };
  using Compare = std::function<absl::StatusOr<std::vector<Guid>>(std::span<const Guid>)>;

  void Close();
  bool HasUrgentWork() const;
  bool IsDiscoveryDue();
  void NotePortFailure(bool has_timed_out);
  absl::Status Discover();
  absl::Status HandleSmEvents(const SmEvents& events);
  absl::Status CheckAddresses(const std::vector<opensm::Address>& addresses);
  absl::Status RefreshEndPorts(std::vector<Guid> ports);  // Skips the ports that are absent.

  // The background checks, which probe_budget.h describes. The most overdue check runs next.
  Check NextCheck() const;
  absl::Status ReceiveTraps();
  absl::Status Resume();
  absl::Status RetrySilent();
  absl::Status ReadActivity();
  absl::Status ReadManagers();
  absl::Status PollRecentlyChanged();
  absl::Status ScanActivating();
  absl::Status Poll();
  absl::Status Scan();
  absl::Status Audit();
  absl::Status ReadCounters();
  absl::Status RunTurn(RoundRobin& schedule, std::span<const Guid> switches,
                       const Compare& compare);
  absl::Status FollowUp(const absl::StatusOr<std::vector<Guid>>& differing);
  absl::Status Accept(Fabric fabric, std::span<const Guid> changed);
  void NoteSilentSwitches();
  void NoteRecentChange(Guid node);
  void UpdateBudget();

  // Makes `fabric` the new seen(), or passes its error on.
  absl::Status UpdateSeen(absl::StatusOr<Fabric> fabric);

  const ProbeOptions options_;
  const Mode mode_;
  const int probe_rate_;
  const NameMap names_;
  StatusRegistry& registry_;
  const Interrupted interrupted_;
  MKeyFiles m_key_files_;
  std::unique_ptr<Prober> prober_;
  std::uint64_t probes_counted_ = 0;
  std::shared_ptr<const Fabric> seen_ = std::make_shared<const Fabric>();
  bool is_reachable_ = false;
  ProbeResult result_;
  Clock::time_point retry_at_;
  std::optional<Silence> port_silence_;  // Set while the local port or its switch does not answer.
  SilentSwitches silent_;
  Clock::time_point silent_retried_at_;
  Clock::time_point resume_at_;
  Clock::time_point sweeping_until_;
  HealthMonitor health_;

  // Observe mode has no plug-in to report traps and sweeps, so it has these two.
  TrapSubscription subscription_;
  SweepDetector sweep_detector_;
  bool needs_quick_poll_ = false;  // A sweep has begun: see Scan().
  bool may_poll_quickly_ = true;   // False until a scan has followed the last quick poll.
  // Switches with a link that is up but not yet Active. No trap reports that a link has become
  // Active, so these are scanned for a while.
  std::vector<Guid> activating_switches_;
  Clock::time_point activating_until_;

  // OpenSM suppresses the traps of a switch that sends many. So a switch that has changed is polled
  // until it has been quiet for a minute.
  struct RecentChange {
    Clock::time_point until;
    int changes = 0;
  };
  std::map<Guid, RecentChange> recently_changed_;
  Clock::time_point quiet_at_;  // When `recently_changed_` was last empty.
  StarvationTimer starvation_;
  ProbeBudget budget_;
  RoundRobin recent_polls_;
  RoundRobin activation_scans_;
  RoundRobin polls_;
  RoundRobin scans_;
  RoundRobin audits_;
  RoundRobin samples_;
  RoundRobin counters_;
  Clock::time_point managers_due_;
  Clock::time_point activity_due_;
  LftSampler sampler_;
};

}  // namespace mapperd
