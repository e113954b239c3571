// The shell around InstallMachine: its thread, its clock, and the code that runs its effects.
#include "mapperd/install/installer.h"

#include "common/base/busy_timer.h"
#include "common/base/mailbox.h"
#include "common/base/run_dir.h"
#include "common/base/threads.h"
#include "core/install/install_machine.h"
#include "core/util/status_macros.h"
#include "mapperd/install/plugins.h"

namespace mapperd {
namespace {

class PluginInstaller final : public Installer {
 public:
  PluginInstaller(Descriptor socket, const std::filesystem::path& path, SweepSettings sweeps,
                  StatusRegistry& registry, Listeners listeners)
      : registry_(registry),
        listeners_(std::move(listeners)),
        machine_(path.string(), Clock::now()),
        plugins_(std::move(socket), path, sweeps, std::bind_front(&PluginInstaller::Post, this),
                 listeners_.on_sm_events),
        thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

  void Install(InstallRequest request, std::uint64_t snapshot_id) override {
    Post(install::InstallRequested{std::move(request), snapshot_id});
  }
  void StopInstalling(std::shared_ptr<const Map> map) override {
    Post(install::StopRequested{std::move(map)});
  }
  void ReleaseSweep(std::uint64_t number) override { Post(install::ReleaseRequested{number}); }
  void VerifyBlocks(Blocks blocks) override { Post(install::BlocksSuspected{std::move(blocks)}); }
  void RequestSweep() override { Post(install::SweepRequested{}); }
  void ReportChanges(const std::set<Guid>& switches) override {
    Post(install::ChangesFound{switches});
  }
  void RefuseHandover() override { Post(install::RefusalRequested{}); }
  bool IsStuck(Clock::time_point now) const override { return busy_.IsStuck(now); }

 private:
  using Events = std::vector<install::Event>;
  using Topic = StatusRegistry::Topic;

  void Post(install::Event event) {
    mailbox_.Post([&](Events& events) { events.push_back(std::move(event)); });
  }

  void Serve(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      busy_.Stop();
      Events events = mailbox_.Take(stop, machine_.next_tick());
      busy_.Start(Clock::now());
      for (install::Event& event : events) Handle(std::move(event));
      Handle(install::Tick{});
    }
  }

  void Handle(install::Event event) {
    for (install::Effect& effect : machine_.Step(std::move(event), Clock::now())) {
      std::visit([this](auto& alternative) { this->Run(std::move(alternative)); }, effect);
    }
    if (planned_) Handle(*std::exchange(planned_, std::nullopt));
  }

  void Run(const install::MakePlan& effect) {
    planned_ = install::Planned{PlanInstall(verifier_, effect.inputs)};
  }
  void Run(const install::PrepareVerifier& effect) {
    verifier_.Check(effect.map->fabric, effect.map->routing.routes);
  }
  void Run(const install::WriteWave& effect) { plugins_.SendWave(effect); }
  void Run(const install::PluginCommand& effect) { plugins_.Run(effect); }

  void Run(install::LocalMasterChanged effect) { listeners_.on_local_master(effect.is_present); }
  void Run(const install::OfferSnapshot& effect) {
    listeners_.on_sm_events({.snapshot = *effect.snapshot});
  }
  void Run(install::ProbeSwitches effect) {
    listeners_.on_sm_events({.suspect = std::move(effect.switches)});
  }
  void Run(install::AttemptEnded effect) { listeners_.on_attempt(std::move(effect.request)); }
  void Run(install::Superseded effect) { listeners_.on_superseded(std::move(effect.request)); }

  void Run(install::ShowStatus effect) {
    registry_.SetProblems(Topic::kInstall, std::move(effect.problems));
    registry_.SetNotes(Topic::kInstall, std::move(effect.notes));
  }
  void Run(install::ShowDrift effect) {
    registry_.SetNotes(Topic::kDrift, {std::move(effect.note)});
  }
  void Run(install::CountBlocks effect) {
    registry_.Update([&](DaemonStatus& status) {
      status.blocks_written += effect.written;
      status.blocks_mended += effect.mended;
    });
  }

  StatusRegistry& registry_;
  const Listeners listeners_;
  Mailbox<Events> mailbox_;
  BusyTimer busy_;

  // Only the installer's thread uses these three.
  install::InstallMachine machine_;
  std::optional<install::Planned> planned_;
  Verifier verifier_{ParallelForOnCores};

  Plugins plugins_;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Installer>> Installer::Start(const std::filesystem::path& run_dir,
                                                            SweepSettings sweeps,
                                                            StatusRegistry& registry,
                                                            Listeners listeners) {
  const std::filesystem::path path = run_dir / kPluginSocket;
  ASSIGN_OR_RETURN(Descriptor socket, opensm::Listen(path));
  return std::make_unique<PluginInstaller>(std::move(socket), path, sweeps, registry,
                                           std::move(listeners));
}

}  // namespace mapperd
