// The daemon's shell around CommitMachine: it reads the clock, runs the machine's effects, and
// calls the store on a thread of its own. Every decision is in core/commit/commit_machine.h.
#pragma once

#include <functional>

#include "common/base/mailbox.h"
#include "common/base/task_queue.h"
#include "common/config/settings.h"
#include "core/commit/commit_machine.h"
#include "mapperd/install/installer.h"
#include "mapperd/store/store.h"

namespace mapperd {

// Only the coordinator's thread may call it, except for Latest. No method waits for a call to the
// store for longer than commit::kStoreTimeout. The destructor does wait for a call in progress.
class Committer {
 public:
  struct Parts {
    const Settings& settings;
    StatusRegistry& registry;
    Installer& installer;
    Verifier& verifier;
    std::function<commit::RoundEnded(commit::RunRound)> run_round;  // Blocks.
    std::function<void(InstallRequest)> publish;
    std::function<void()> on_base_replaced;
    std::function<void()> on_map_accepted;
    std::function<void()> wake;  // Called on the store's thread: Advance has work to do.
  };
  using OnChangeEnded = std::function<void(const commit::ChangeEnded&)>;

  explicit Committer(Parts parts)
      : parts_(std::move(parts)), machine_(parts_.verifier, !parts_.settings.etcd.empty()) {}

  const commit::CommitMachine& machine() const { return machine_; }
  const commit::MapTracker& maps() const { return machine_.maps(); }
  commit::MapPtr Latest() const;  // The last committed map. Any thread may ask.

  // Starts a term as coordinator, with commits going to `store`. A null `store` ends the term.
  void Lead(std::shared_ptr<Store> store);
  // Gives the machine an event, and runs the effects.
  void Handle(commit::Event event);
  // Gives the machine the store's answers and the time, and waits while it is_awaiting_store().
  // Due at machine().next_tick(), and after `wake`.
  void Advance();

  // Handles a draft, and then advances. `stopwatch` times the remaining steps of the epoch.
  void Submit(commit::Event draft, const Stopwatch& stopwatch);
  // Handles a proposed change, and then advances. `on_ended` is called exactly once. If the commit
  // is in doubt, that happens during a later call to the Committer.
  void Submit(commit::ChangeProposed change, const Stopwatch& stopwatch, OnChangeEnded on_ended);
  // Ends the wait of a change that is in doubt, since the daemon is stopping.
  void Stop();

 private:
  void Run(const commit::LoadLatest& effect);
  void Run(const commit::WriteMap& effect);
  void Run(const commit::ReadHistory& effect);
  void Run(commit::RunRound effect);
  void Run(commit::Install effect);
  void Run(commit::Publish effect);
  void Run(commit::StopInstalling effect) {
    parts_.installer.StopInstalling(std::move(effect.map));
  }
  void Run(commit::EpochCommitted effect);
  void Run(commit::BaseReplaced) { parts_.on_base_replaced(); }
  void Run(const commit::MapAccepted& effect);
  void Run(const commit::ChangeEnded& effect);
  void Run(const commit::ShowProblem& effect);
  void Run(const commit::LogLine& effect);

  void CallStore(commit::CallId call, std::function<commit::Event(Store&)> work);
  void ShowMaps();

  const Parts parts_;
  commit::CommitMachine machine_;
  std::shared_ptr<Store> store_;  // While this candidate leads.
  Stopwatch stopwatch_;
  OnChangeEnded on_change_ended_;
  std::optional<commit::RoundEnded> round_ended_;
  bool shows_provisional_ = false;

  mutable Mutex latest_mutex_;
  commit::MapPtr latest_ ABSL_GUARDED_BY(latest_mutex_) = machine_.maps().committed();

  Mailbox<std::vector<commit::Event>> answers_;
  TaskQueue store_thread_{16};  // Calls pile up only if terms change while the store hangs.
};

}  // namespace mapperd
