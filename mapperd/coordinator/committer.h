// Takes each next map through verification, the round and the store to the installer, or straight
// to the installer where no commit can be had.
#pragma once

#include <functional>
#include <mutex>

#include "common/base/clock.h"
#include "common/config/settings.h"
#include "core/commit/commit_state.h"
#include "core/verify/verifier.h"
#include "mapperd/agent/quorum.h"
#include "mapperd/install/installer.h"
#include "mapperd/store/store.h"

namespace mapperd {

// For the coordinator's thread, but for Latest.
class Committer {
 public:
  struct Parts {
    const Settings& settings;
    StatusRegistry& registry;
    Quorum& quorum;
    Installer& installer;
    Verifier& verifier;
    std::function<void(InstallRequest)> activate;  // For a map that is found in the store.
    std::function<bool()> is_interrupted;
  };
  explicit Committer(Parts parts) : parts_(std::move(parts)) {}

  const CommitState& custody() const { return custody_; }
  std::shared_ptr<const Map> Latest() const;  // The last committed map. Any thread may ask.
  Store* store() const { return is_loaded_ ? store_.get() : nullptr; }  // Set while it can commit.
  // What a new master found in the switches, until a map has been weighed against it.
  const Routes* held() const { return holding_ ? &holding_->routes : nullptr; }
  // Whether the installer has base(), and has no question about it.
  bool is_settled() const { return has_released_ && !holding_ && !custody_.is_provisional(); }

  // A null `store` ends the lead. The next two return whether base() is now a map made elsewhere.
  void SetStore(std::shared_ptr<Store> store);
  bool LoadIfDue();
  bool Follow(std::shared_ptr<const Map> followed, bool is_installed);
  bool Follows() const;  // Whether Follow could be of use, as reading a map is costly.
  Clock::time_point NextLoad() const { return store_ && !is_loaded_ ? load_at_ : kNever; }

  void SetBesideMaster(bool is_beside);
  void SetHolding(LftSnapshot holding) { holding_ = std::move(holding); }
  // Nodes have seen this epoch, so the store must get past it, even if it is new or was restored.
  void SetFloor(Epoch epoch, Time changed_at);
  void Disbelieve();  // The switches differ from a map that the last coordinator had installed.

  // Verifies `draft`, has it agreed and committed if it differs from the committed map, and hands
  // it to the installer. The caller may go on reading it. Cancelled: probe `disputed`, follow the
  // news, and try again.
  absl::Status Commit(const std::shared_ptr<Map>& draft, EpochRecord record, Stopwatch& stopwatch,
                      std::set<Guid>& disputed);
  // Installs `next` provisionally, if the switches need it and it moves no working route.
  void ActAlone(Map next, const std::string& cause);

 private:
  absl::Status Load();
  bool IsBelowFloor(const Map& map) const;
  absl::Status PassFloor(std::shared_ptr<const Map>& latest);
  absl::Status Judge(const Map& next, const Report& report);
  absl::Status Agree(const std::shared_ptr<const Map>& next, EpochRecord& record,
                     std::set<Guid>& disputed);
  bool MovesWorkingRoutes(const Map& next) const;
  void Hand(InstallRequest release);
  void ShowCustody();

  const Parts parts_;
  CommitState custody_;
  mutable std::mutex latest_mutex_;
  std::shared_ptr<const Map> latest_ = custody_.committed();

  std::shared_ptr<Store> store_;
  bool is_loaded_ = false;
  Clock::time_point load_at_;
  std::pair<Epoch, Time> floor_;
  std::shared_ptr<const Map> inherited_;  // Installed, by the word of the last coordinator.

  bool has_released_ = false;
  // Its commit timed out, and may land until another map has taken its epoch.
  std::shared_ptr<const Map> in_doubt_;
  bool has_failed_ = false;          // The last Commit.
  bool holds_other_routes_ = false;  // The switches do, and were found so by a new connection.
  bool has_probed_ = false;
  std::vector<std::string> objections_;  // Since the last commit.
  std::optional<LftSnapshot> holding_;
  std::uint64_t weighed_ = 0;
};

}  // namespace mapperd
