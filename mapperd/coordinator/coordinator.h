// A candidate's main loop. While this node leads or has a local master SM, the loop probes the
// fabric, drafts each next map, and gives the draft to the Committer. Otherwise it sends no probe,
// and only follows the coordinator's maps. An SM's trap arrives in OnSmEvents().
#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "common/base/busy_timer.h"
#include "core/commit/map_problems.h"
#include "mapperd/agent/agent.h"
#include "mapperd/coordinator/admin_changes.h"
#include "mapperd/coordinator/map_builder.h"
#include "mapperd/coordinator/rebalance_advisor.h"
#include "mapperd/monitor/disputed_ports.h"

namespace mapperd {

// Has a thread of its own. Any thread may call it, and only Apply and Stop block. Call Start before
// Apply or Latest.
class Coordinator {
 public:
  using MapReader = std::function<absl::StatusOr<std::shared_ptr<const Map>>()>;

  // `history` is only read.
  Coordinator(const Settings& settings, NameMap names, StatusRegistry& registry,
              std::shared_ptr<Store> history);

  // Starts the thread. All three arguments must outlive Stop(). `publish` gets a committed map that
  // becomes active without passing through the installer.
  void Start(Agent& agent, Installer& installer, std::function<void(InstallRequest)> publish);
  // Ends the thread, even if the store hangs. Changes are refused from then on.
  void Stop();

  // Starts a term as coordinator, with commits going to `store`. A null `store` ends the term.
  void Lead(std::shared_ptr<Store> store);
  // Another coordinator's map, or this node's last map from before a restart.
  void Follow(MapReader read, bool is_installed);
  void SetLocalMaster(bool is_present);
  void SetMinEpoch(Epoch epoch, Time changed_at);  // Some node has served this epoch.
  void OnSmEvents(SmEvents events);
  // From agents: how many reports are new, and what the agents now see of their ports.
  void OnHostReports(std::size_t reports, const std::vector<PortObservation>& observations);

  // True if the thread has hung, for systemd's watchdog. A hung store does not count, since
  // restarting the daemon would also stop the provisional repairs.
  bool IsStuck() const { return busy_.IsStuck(Clock::now()); }

  absl::StatusOr<ChangeOutcome> Apply(const AdminChange& change) { return admin_->Apply(change); }
  std::shared_ptr<const Map> Latest() const { return committer_->Latest(); }

 private:
  struct Followed {
    MapReader read;
    bool is_installed = false;
  };
  struct Mail {
    SmEvents events;
    std::optional<std::shared_ptr<Store>> store;
    std::optional<Followed> followed;
    std::optional<bool> has_local_master;
    std::optional<commit::EpochSeen> min_epoch;
    std::size_t reports = 0;
    std::map<Guid, PortObservation> observations;
  };

  void Run(const std::stop_token& stop);
  Clock::time_point NextWake();
  void UpdateRole(Mail& mail);
  void PassOnSmReports(Mail& mail);
  void Probe(Mail& mail, const Stopwatch& stopwatch);
  void RediscoverWithFirstMap();
  Clock::time_point NextDraft();
  void DraftForCommit(std::optional<std::uint64_t>& waiting_sweep, Stopwatch stopwatch);
  commit::RoundEnded RunRound(commit::RunRound round);
  bool IsInSync() const { return monitor_.seen() && committer_->machine().is_in_sync(); }
  bool HasUrgentEvents() const;

  // The work for a quiet fabric, which needs IsInSync(): sending routes home, spreading routes over
  // new cables, advising a rebalance, and comparing samples of the LFTs with the map.
  Clock::time_point NextBackgroundWork();
  void DoBackgroundWork();  // Does what is due.
  Clock::time_point NextImprovement();
  void ImproveRoutes();
  void SampleLfts();

  const Settings settings_;
  const std::shared_ptr<Store> history_;
  StatusRegistry& registry_;
  Agent* agent_ = nullptr;
  Installer* installer_ = nullptr;
  Mailbox<Mail> mailbox_;
  BusyTimer busy_;

  // Only the coordinator's thread uses these.
  bool is_probing_ = false;           // This node leads, or has a local master.
  bool probes_without_map_ = false;   // No map has been loaded, followed or drafted yet.
  std::optional<Followed> followed_;  // Kept undecoded until the machine can follow it.
  MissingMasterDetector missing_master_;
  DisputedPorts disputed_ports_;
  Verifier verifier_;
  FabricMonitor monitor_;
  MapBuilder builder_;
  RebalanceAdvisor advisor_;
  std::optional<Committer> committer_;  // These two are made by Start.
  std::optional<AdminChanges> admin_;
  std::jthread thread_;
};

}  // namespace mapperd
