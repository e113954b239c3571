// Implements mapc_watch, for a run folder and for a remote daemon. A remote snapshot is the first
// result of a remote watch.
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <chrono>
#include <mutex>

#include "common/base/descriptor.h"
#include "libmapclient/src/snapshot.h"

struct mapc_watch {
  virtual ~mapc_watch() = default;

  virtual int fd() const = 0;
  // Like mapc_watch_next with a timeout of 0. Any thread may call it.
  virtual mapc_status Take(mapc_snapshot*& snapshot) = 0;
};

namespace mapclient {
namespace {

using mapperd::Descriptor;

constexpr timespec kNever = {0, 0};
constexpr timespec kAtOnce = {0, 1};
constexpr timespec kRetry = {1, 0};

// Watches a run folder. The watch holds the read end of the folder's wake pipe, which gets POLLHUP
// when the daemon publishes a map or dies. While no daemon holds the write end, a timer wakes the
// watch instead. The caller polls one epoll descriptor that covers both.
//
// The destructor only closes descriptors. It must not call epoll_ctl: in a child after fork, that
// would change the parent's epoll set.
class LocalWatch final : public mapc_watch {
 public:
  LocalWatch(const char* run_dir, const mapc_snapshot* seen)
      // Absolute, since the program may change its working folder.
      : run_dir_(std::filesystem::absolute(ChooseRunDir(run_dir))),
        pipe_path_(run_dir_ / layout::kWakePipe) {
    if (seen) seen_ = IdentityOf(*seen);
  }

  int fd() const override { return epoll_.get(); }

  mapc_status Start() {
    epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
    if (epoll_) timer_ = Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    if (!timer_ || !AddToEpoll(timer_)) return MAPC_ERR_SYSTEM;
    std::unique_ptr<mapc_snapshot> latest;
    if (OpenIfNew(latest) != MAPC_ERR_TIMEOUT) SetTimer(kAtOnce);
    return MAPC_OK;
  }

  mapc_status Take(mapc_snapshot*& snapshot) override {
    const std::lock_guard lock(mutex_);
    std::unique_ptr<mapc_snapshot> latest;
    MAPC_RETURN_IF_ERROR(OpenIfNew(latest));
    seen_ = IdentityOf(*latest);
    snapshot = latest.release();
    return MAPC_OK;
  }

 private:
  bool AddToEpoll(const Descriptor& fd) const {
    epoll_event event{.events = EPOLLIN};
    return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd.get(), &event) == 0;
  }

  // Also clears an expiry that has not been read.
  void SetTimer(timespec after) const {
    const itimerspec once{.it_value = after};
    timerfd_settime(timer_.get(), 0, &once, nullptr);
  }

  // Returns whether a daemon holds the write end, so that the next epoch will wake the watch.
  bool ReopenPipe() {
    // Closing alone would leave the pipe in the epoll set while a forked child has a copy of it.
    if (pipe_) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, pipe_.get(), nullptr);
    pipe_ = Descriptor();  // First, so that reopening needs no spare descriptor.
    pipe_ = Descriptor(open(pipe_path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    char byte = 0;
    return pipe_ && AddToEpoll(pipe_) && read(pipe_.get(), &byte, 1) < 0 && errno == EAGAIN;
  }

  // Opens the pipe first and the root second, which is the reverse of the writer's order. So if
  // this call misses an epoch, the pipe is certain to get POLLHUP for it.
  mapc_status OpenIfNew(std::unique_ptr<mapc_snapshot>& latest) {
    SetTimer(kRetry);
    // The daemon may have replaced the pipe just as it was opened, so try twice.
    bool has_writer = ReopenPipe();
    if (!has_writer) has_writer = ReopenPipe();
    const mapc_status status = OpenSnapshot(run_dir_, latest);
    if (has_writer && status != MAPC_ERR_SYSTEM) SetTimer(kNever);
    const bool nothing_new =
        status == MAPC_ERR_NO_MAP || (status == MAPC_OK && IdentityOf(*latest) == seen_);
    return nothing_new ? MAPC_ERR_TIMEOUT : status;
  }

  const std::filesystem::path run_dir_;
  const std::filesystem::path pipe_path_;
  Descriptor epoll_;
  Descriptor timer_;
  std::mutex mutex_;  // Guards pipe_ and seen_.
  Descriptor pipe_;
  std::optional<Identity> seen_;
};

// Rejects a map that is older than one already seen. A daemon may serve such a map after a reboot.
class EpochFilter {
 public:
  // Returns whether `root` is newer, and records it if so. A cluster that has lost every copy of
  // its map starts again at epoch 1, so a later time also counts as newer.
  bool Advance(const layout::Root& root) {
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

// Keeps the latest map or error from the gRPC module's thread, and signals it through an eventfd.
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
    event_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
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
    if (status == MAPC_OK) {
      const bool repeats_pending =
          pending_map_ && IdentityOf(*pending_map_) == IdentityOf(*snapshot);
      if (filter_.Advance(snapshot->root) || repeats_pending) pending_map_.swap(snapshot);
      pending_error_ = MAPC_ERR_TIMEOUT;
    } else if (has_changed) {
      pending_error_ = status;
    }
    UpdateEvent();
  }

  const NoMap no_map_;
  const pid_t owner_ = getpid();
  Descriptor event_;
  std::mutex mutex_;  // Guards filter_, pending_map_, pending_error_ and last_status_.
  EpochFilter filter_;
  std::unique_ptr<mapc_snapshot> pending_map_;
  // MAPC_ERR_TIMEOUT means that no error is pending.
  mapc_status pending_error_ = MAPC_ERR_TIMEOUT;
  mapc_status last_status_ = MAPC_OK;
  // Last, so that its thread stops before the rest is destroyed.
  std::unique_ptr<RemoteTask> task_;
};

}  // namespace
}  // namespace mapclient

using namespace mapclient;

mapc_status mapc_watch_open(const char* run_dir, const mapc_snapshot* seen, mapc_watch** watch) {
  return OpenHandle<LocalWatch>(watch, [&](auto& opened) {
    opened = std::make_unique<LocalWatch>(run_dir, seen);
    return opened->Start();
  });
}

void mapc_watch_close(mapc_watch* watch) { delete watch; }

int mapc_watch_fd(const mapc_watch* watch) { return watch ? watch->fd() : -1; }

mapc_status mapc_watch_next(mapc_watch* watch, int timeout_ms, mapc_snapshot** snapshot) {
  if (!watch || !snapshot) return MAPC_ERR_INVALID;
  using std::chrono::milliseconds;
  using std::chrono::steady_clock;
  const steady_clock::time_point deadline = steady_clock::now() + milliseconds(timeout_ms);
  return Guarded([&] {
    while (true) {
      const mapc_status status = watch->Take(*snapshot);
      const auto left = std::chrono::ceil<milliseconds>(deadline - steady_clock::now()).count();
      if (status != MAPC_ERR_TIMEOUT || (timeout_ms >= 0 && left <= 0)) return status;
      pollfd ready{.fd = watch->fd(), .events = POLLIN};
      if (poll(&ready, 1, timeout_ms < 0 ? -1 : static_cast<int>(left)) < 0 && errno != EINTR) {
        return MAPC_ERR_SYSTEM;
      }
    }
  });
}

mapc_status mapc_snapshot_open_remote(const char* address, const char* credential, int timeout_ms,
                                      mapc_snapshot** snapshot) {
  if (!address || !snapshot) return MAPC_ERR_INVALID;
  return Guarded([&] {
    RemoteWatch watch(RemoteWatch::NoMap::kReport);
    mapc_status status = watch.Start({address, credential}, nullptr);
    if (status == MAPC_OK) status = mapc_watch_next(&watch, timeout_ms, snapshot);
    return status == MAPC_ERR_TIMEOUT ? MAPC_ERR_REMOTE : status;
  });
}

mapc_status mapc_watch_open_remote(const char* address, const char* credential,
                                   const mapc_snapshot* seen, mapc_watch** watch) {
  if (!address) return MAPC_ERR_INVALID;
  return OpenHandle<RemoteWatch>(watch, [&](auto& opened) {
    opened = std::make_unique<RemoteWatch>(RemoteWatch::NoMap::kWait);
    return opened->Start({address, credential}, seen);
  });
}
