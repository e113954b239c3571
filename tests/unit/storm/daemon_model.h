// One run of a standalone daemon in route mode. Every decision is the product's own: MapDrafter,
// CommitMachine, InstallMachine and PluginSessions. This class stands in for their shells, for the
// store and for the probes.
#pragma once

#include "core/commit/commit_machine.h"
#include "core/commit/map_drafter.h"
#include "core/install/install_machine.h"
#include "mapperd/install/plugin_sessions.h"
#include "tests/unit/storm/judge.h"
#include "tests/unit/storm/socket.h"

namespace mapperd::storm {

// The store, which survives a restart.
struct Disk {
  std::vector<MapPtr> maps;  // From epoch 1.
  std::vector<EpochRecord> records;
  MapPtr published;  // The map file's.
  Instant hung_until;
};

class DaemonModel {
 public:
  DaemonModel(World& world, Hardware& hardware, Disk& disk, Judge& judge,
              std::chrono::milliseconds hold_down);
  ~DaemonModel();  // As by kill -9: a commit that has begun still lands.

  std::shared_ptr<Socket> Accept();

  // Whether it has installed a map of the fabric as it is now, and plans nothing more.
  bool IsAtRest();
  const MapPtr& committed() const { return commits_.maps().committed(); }
  std::vector<Problem> Problems();  // As `mapctl status` lists them.
  std::uint64_t waves_sent() const { return waves_sent_; }
  void ForceThaw();  // `mapctl thaw --force`. Needs IsAtRest().

 private:
  // The coordinator's thread.
  void Post(SmEvents events);
  void WakeCoordinator(Instant at);
  void Coordinate();
  void Probe(const SmEvents& events);
  void CheckInBackground();
  bool DoNextJob();
  Instant NextDraft();
  void DraftForCommit();
  void DraftProvisional();
  void ImproveRoutes();
  void PlantInDraft(Map& draft) const;
  void Handle(commit::Event event);
  void CallStore(std::function<commit::Event()> work);
  commit::Now now() const;
  commit::MapDrafter::Inputs DraftInputs() const;

  void Run(const commit::LoadLatest& effect);
  void Run(const commit::WriteMap& effect);
  void Run(const commit::ReadHistory& effect);
  void Run(const commit::RunRound& effect);
  void Run(const commit::Install& effect);
  void Run(const commit::Publish&) {}
  void Run(const commit::StopInstalling& effect) { Post(install::StopRequested{effect.map}); }
  void Run(commit::EpochCommitted) {}
  void Run(commit::BaseReplaced) { drafter_.Restart(commits_.maps().base()); }
  void Run(const commit::MapAccepted& effect);
  void Run(const commit::ChangeEnded& effect);
  void Run(const commit::ShowProblem& effect);
  void Run(const commit::LogLine& effect) { world_.Log("  " + effect.text); }

  // The installer's thread.
  void Post(install::Event event);
  void WakeInstaller(Instant at);
  void HandleInInstaller(install::Event event);
  void PlantInPlan(const install::PlanInputs& inputs, install::Plan& plan) const;
  void LogWrongBeliefs(const install::PlanInputs& inputs);
  void Amend(const InstallRequest& request);

  void Run(const install::MakePlan& effect);
  void Run(const install::WriteWave& effect);
  void Run(const install::PrepareVerifier&) {}
  void Run(const install::PluginCommand& effect) { sessions_.Run(effect); }
  void Run(install::LocalMasterChanged effect);
  void Run(const install::OfferSnapshot& effect) { Post(SmEvents{.snapshot = *effect.snapshot}); }
  void Run(const install::ProbeSwitches& effect) { Post(SmEvents{.suspect = effect.switches}); }
  void Run(const install::AttemptEnded& effect);
  void Run(const install::Superseded& effect) { Amend(effect.request); }
  void Run(const install::ShowStatus& effect);
  void Run(const install::ShowDrift& effect) { world_.Log("  " + effect.note); }
  void Run(install::CountBlocks) {}

  World& world_;
  Hardware& hardware_;
  Disk& disk_;
  Judge& judge_;
  Timers timers_;

  Verifier commit_verifier_;
  commit::CommitMachine commits_{commit_verifier_, /*is_store_shared=*/false};
  commit::MapDrafter drafter_;
  SmEvents sm_events_;
  std::optional<bool> has_local_master_;  // News for the coordinator.
  bool must_probe_ = true;
  Instant coordinator_wakes_at_ = tree::kNoTime;
  std::optional<commit::RoundEnded> round_ended_;
  std::shared_ptr<const Fabric> seen_;
  bool is_sweeping_ = false;
  std::optional<std::uint64_t> waiting_sweep_;
  std::set<Guid> unannounced_;
  MapPtr improvement_;  // The last that was proposed. It may pause no route.
  bool is_improving_ = false;
  std::map<ProblemKind, absl::Status> commit_problems_;
  std::vector<Problem> route_problems_;

  Verifier install_verifier_;
  install::InstallMachine installer_;
  PluginSessions sessions_;
  std::map<install::PluginId, std::shared_ptr<Socket>> sockets_;
  std::vector<install::Event> install_events_;
  Instant installer_wakes_at_ = tree::kNoTime;
  std::optional<install::Planned> planned_;
  MapPtr installed_;  // Null if the last attempt failed.
  bool plan_pauses_ = false;
  std::uint64_t waves_sent_ = 0;
  std::vector<Guid> wave_switches_;  // Of the last wave.
  std::vector<Problem> install_problems_;
};

}  // namespace mapperd::storm
