// A remote watch keeps the latest news from the module's thread, behind an event descriptor. A
// remote snapshot is the first news of such a watch.
#include <sys/eventfd.h>
#include <unistd.h>

#include <mutex>
#include <utility>

#include "libmapclient/src/module.h"
#include "libmapclient/src/snapshot.h"
#include "libmapclient/src/watch.h"

namespace mapclient {
namespace {

// Tells later maps from earlier ones, which a daemon may serve after a reboot.
class History {
 public:
  // A cluster that has lost every copy of its map counts epochs anew, and only the time shows that.
  bool Advance(const mapperd::layout::Root& root) {
    if (root.epoch <= epoch_ && root.changed_at_ms <= latest_ms_) return false;
    epoch_ = root.epoch;
    latest_ms_ = std::max(latest_ms_, root.changed_at_ms);
    return true;
  }

 private:
  std::uint64_t epoch_ = 0;
  std::int64_t latest_ms_ = 0;  // Not always the last map's: coordinators' clocks may differ.
};

class RemoteWatch final : public mapc_watch {
 public:
  enum class NoMap { kWait, kReport };

  explicit RemoteWatch(NoMap no_map) : no_map_(no_map) {}

  ~RemoteWatch() override {
    if (IsInChild()) {
      // The thread is the parent's, and may have been in the middle of changing the news.
      std::ignore = task_.release();
      std::ignore = news_.release();
    }
    task_.reset();
    if (bell_ >= 0) close(bell_);
  }

  mapc_status Start(const RemoteDaemon& daemon, const mapc_snapshot* seen) {
    const Module* module = LoadModule();
    if (!module) return MAPC_ERR_MODULE;
    bell_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell_ < 0) return MAPC_ERR_SYSTEM;
    if (seen) history_.Advance(seen->root);
    return module->Follow(daemon,
                          seen && seen->fetched ? seen->fetched->files : FetchedMap::Files(),
                          std::bind_front(&RemoteWatch::Hear, this), task_);
  }

  int fd() const override { return bell_; }

  mapc_status Take(mapc_snapshot*& snapshot) override {
    if (IsInChild()) return MAPC_ERR_MODULE;
    const std::lock_guard lock(mutex_);
    mapc_status status = MAPC_OK;
    if (news_) {
      snapshot = news_.release();
    } else {
      status = std::exchange(untold_, MAPC_ERR_TIMEOUT);
    }
    SetBell();
    if (status == MAPC_ERR_SYSTEM) errno = ENOMEM;
    return status;
  }

 private:
  bool IsInChild() const { return getpid() != owner_; }

  // Needs the lock.
  void SetBell() const {
    if (news_ || untold_ != MAPC_ERR_TIMEOUT) {
      eventfd_write(bell_, 1);
    } else {
      eventfd_t rings = 0;
      eventfd_read(bell_, &rings);
    }
  }

  void Hear(mapc_status status, std::shared_ptr<const FetchedMap> map) {
    std::unique_ptr<mapc_snapshot> snapshot;
    if (status == MAPC_OK) status = Guarded([&] { return ViewSnapshot(std::move(map), snapshot); });
    if (status == MAPC_ERR_REMOTE || (status == MAPC_ERR_NO_MAP && no_map_ == NoMap::kWait)) return;
    const std::lock_guard lock(mutex_);
    // An error that only repeats itself is told once.
    const bool has_changed = std::exchange(last_, status) != status;
    if (status != MAPC_OK) {
      if (has_changed) untold_ = status;
    } else if (history_.Advance(snapshot->root) ||
               (news_ && IdentityOf(*news_) == IdentityOf(*snapshot))) {
      news_.swap(snapshot);
    }
    if (status == MAPC_OK) untold_ = MAPC_ERR_TIMEOUT;
    SetBell();
  }

  const NoMap no_map_;
  const pid_t owner_ = getpid();
  int bell_ = -1;
  std::mutex mutex_;  // Guards the next four.
  History history_;
  std::unique_ptr<mapc_snapshot> news_;
  mapc_status untold_ = MAPC_ERR_TIMEOUT;
  mapc_status last_ = MAPC_OK;
  std::unique_ptr<RemoteTask> task_;
};

}  // namespace
}  // namespace mapclient

using mapclient::RemoteWatch;

mapc_status mapc_snapshot_open_remote(const char* address, const char* credential, int timeout_ms,
                                      mapc_snapshot** snapshot) {
  if (!address || !snapshot) return MAPC_ERR_INVALID;
  return mapclient::Guarded([&] {
    RemoteWatch watch(RemoteWatch::NoMap::kReport);
    mapc_status status = watch.Start({address, credential}, nullptr);
    if (status == MAPC_OK) status = mapc_watch_next(&watch, timeout_ms, snapshot);
    return status == MAPC_ERR_TIMEOUT ? MAPC_ERR_REMOTE : status;
  });
}

mapc_status mapc_watch_open_remote(const char* address, const char* credential,
                                   const mapc_snapshot* seen, mapc_watch** watch) {
  if (!address || !watch) return MAPC_ERR_INVALID;
  return mapclient::Guarded([&] {
    auto opened = std::make_unique<RemoteWatch>(RemoteWatch::NoMap::kWait);
    const mapc_status status = opened->Start({address, credential}, seen);
    if (status == MAPC_OK) *watch = opened.release();
    return status;
  });
}
