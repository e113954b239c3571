// Watches a run folder. The watch holds the read end of the folder's wake pipe, which gets POLLHUP
// when the daemon publishes a map or dies. While no daemon holds the write end, a timer wakes the
// watch instead. The caller polls one epoll descriptor that covers both.
#include "libmapclient/src/watch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <chrono>
#include <mutex>
#include <utility>

#include "common/base/descriptor.h"
#include "libmapclient/src/snapshot.h"

namespace {

using mapclient::IdentityOf;
using mapperd::Descriptor;

constexpr timespec kNever = {0, 0};
constexpr timespec kAtOnce = {0, 1};
constexpr timespec kRetry = {1, 0};

// The destructor only closes descriptors. It must not call epoll_ctl: in a child after fork, that
// would change the parent's epoll set.
class LocalWatch final : public mapc_watch {
 public:
  LocalWatch(const char* run_dir, const mapc_snapshot* seen)
      // Absolute, since the program may change its working folder.
      : run_dir_(std::filesystem::absolute(mapclient::ChooseRunDir(run_dir))),
        pipe_path_(run_dir_ / mapperd::layout::kWakePipe) {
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
    const mapc_status status = OpenIfNew(latest);
    if (status != MAPC_OK) return status;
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
    const mapc_status status = mapclient::OpenSnapshot(run_dir_, latest);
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
  std::optional<mapclient::Identity> seen_;
};

}  // namespace

mapc_status mapc_watch_open(const char* run_dir, const mapc_snapshot* seen, mapc_watch** watch) {
  if (!watch) return MAPC_ERR_INVALID;
  return mapclient::Guarded([&] {
    auto opened = std::make_unique<LocalWatch>(run_dir, seen);
    const mapc_status status = opened->Start();
    if (status == MAPC_OK) *watch = opened.release();
    return status;
  });
}

void mapc_watch_close(mapc_watch* watch) { delete watch; }

int mapc_watch_fd(const mapc_watch* watch) { return watch ? watch->fd() : -1; }

mapc_status mapc_watch_next(mapc_watch* watch, int timeout_ms, mapc_snapshot** snapshot) {
  if (!watch || !snapshot) return MAPC_ERR_INVALID;
  using std::chrono::milliseconds;
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + milliseconds(timeout_ms);
  return mapclient::Guarded([&] {
    while (true) {
      const mapc_status status = watch->Take(*snapshot);
      const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now()).count();
      if (status != MAPC_ERR_TIMEOUT || (timeout_ms >= 0 && left <= 0)) return status;
      pollfd ready{.fd = watch->fd(), .events = POLLIN};
      if (poll(&ready, 1, timeout_ms < 0 ? -1 : static_cast<int>(left)) < 0 && errno != EINTR) {
        return MAPC_ERR_SYSTEM;
      }
    }
  });
}
