// Remote watches and snapshots. A remote watch keeps the latest map or error from the gRPC module's
// thread, and signals it through an eventfd. A remote snapshot is the first result of such a watch.
#include <sys/eventfd.h>
#include <unistd.h>

#include <mutex>
#include <utility>

#include "common/base/descriptor.h"
#include "libmapclient/src/module.h"
#include "libmapclient/src/snapshot.h"
#include "libmapclient/src/watch.h"

namespace mapclient {
namespace {

// Rejects a map that is older than one already seen. A daemon may serve such a map after a reboot.
class EpochFilter {
 public:
  // Returns whether `root` is newer, and records it if so. A cluster that has lost every copy of
  // its map starts again at epoch 1, so a later time also counts as newer.
  bool Advance(const mapperd::layout::Root& root) {
    if (root.epoch <= epoch_ && root.changed_at_ms <= latest_ms_) return false;
    epoch_ = root.epoch;
    latest_ms_ = std::max(latest_ms_, root.changed_at_ms);
    return true;
  }

 private:
  std::uint64_t epoch_ = 0;
  // The latest changed_at so far. It may not be the last map's, since coordinators' clocks differ.
  std::int64_t latest_ms_ = 0;
};

class RemoteWatch final : public mapc_watch {
 public:
  enum class NoMap { kWait, kReport };

  explicit RemoteWatch(NoMap no_map) : no_map_(no_map) {}

  ~RemoteWatch() override {
    if (IsInChild()) {
      // The thread exists only in the parent, and may have been changing pending_map_ at the fork.
      // So the child leaks both.
      std::ignore = task_.release();
      std::ignore = pending_map_.release();
    }
  }

  mapc_status Start(const RemoteDaemon& daemon, const mapc_snapshot* seen) {
    const Module* module = LoadModule();
    if (!module) return MAPC_ERR_MODULE;
    event_ = mapperd::Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!event_) return MAPC_ERR_SYSTEM;
    if (seen) filter_.Advance(seen->root);
    return module->Follow(daemon,
                          seen && seen->fetched ? seen->fetched->files : FetchedMap::Files(),
                          std::bind_front(&RemoteWatch::OnResult, this), task_);
  }

  int fd() const override { return event_.get(); }

  mapc_status Take(mapc_snapshot*& snapshot) override {
    if (IsInChild()) return MAPC_ERR_MODULE;
    const std::lock_guard lock(mutex_);
    mapc_status status = MAPC_OK;
    if (pending_map_) {
      snapshot = pending_map_.release();
    } else {
      status = std::exchange(pending_error_, MAPC_ERR_TIMEOUT);
    }
    UpdateEvent();
    if (status == MAPC_ERR_SYSTEM) errno = ENOMEM;
    return status;
  }

 private:
  bool IsInChild() const { return getpid() != owner_; }

  // Makes the eventfd readable exactly when a result is pending. The caller holds mutex_.
  void UpdateEvent() const {
    if (pending_map_ || pending_error_ != MAPC_ERR_TIMEOUT) {
      eventfd_write(event_.get(), 1);
    } else {
      eventfd_t count = 0;
      eventfd_read(event_.get(), &count);
    }
  }

  void OnResult(mapc_status status, std::shared_ptr<const FetchedMap> map) {
    std::unique_ptr<mapc_snapshot> snapshot;
    if (status == MAPC_OK) status = Guarded([&] { return ViewSnapshot(std::move(map), snapshot); });
    if (status == MAPC_ERR_REMOTE || (status == MAPC_ERR_NO_MAP && no_map_ == NoMap::kWait)) return;
    const std::lock_guard lock(mutex_);
    // An error that repeats is reported only once.
    const bool has_changed = std::exchange(last_status_, status) != status;
    if (status != MAPC_OK) {
      if (has_changed) pending_error_ = status;
    } else if (filter_.Advance(snapshot->root) ||
               (pending_map_ && IdentityOf(*pending_map_) == IdentityOf(*snapshot))) {
      pending_map_.swap(snapshot);
    }
    if (status == MAPC_OK) pending_error_ = MAPC_ERR_TIMEOUT;
    UpdateEvent();
  }

  const NoMap no_map_;
  const pid_t owner_ = getpid();
  mapperd::Descriptor event_;
  std::mutex mutex_;  // Guards filter_, pending_map_, pending_error_ and last_status_.
  EpochFilter filter_;
  std::unique_ptr<mapc_snapshot> pending_map_;
  // MAPC_ERR_TIMEOUT means that no error is pending.
  mapc_status pending_error_ = MAPC_ERR_TIMEOUT;
  mapc_status last_status_ = MAPC_OK;
  std::unique_ptr<RemoteTask>
      task_;  // Last, so that its thread stops before the rest is destroyed.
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
