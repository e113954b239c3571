// A watch holds the reading end of the run folder's wake pipe, which hangs up when the daemon
// publishes or dies. While no daemon holds the other end, a timer takes its place. The caller polls
// an epoll descriptor over both.
#include "libmapclient/src/watch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <chrono>
#include <mutex>
#include <utility>

#include "libmapclient/src/snapshot.h"

namespace {

using mapclient::IdentityOf;

constexpr timespec kNever = {0, 0};
constexpr timespec kAtOnce = {0, 1};
constexpr timespec kRetry = {1, 0};

class LocalWatch final : public mapc_watch {
 public:
  LocalWatch(const char* run_dir, const mapc_snapshot* seen)
      // Absolute, since the program may change its working folder.
      : run_dir_(std::filesystem::absolute(mapclient::ChooseRunDir(run_dir))),
        pipe_path_(run_dir_ / mapperd::layout::kWakePipe) {
    if (seen) seen_ = IdentityOf(*seen);
  }

  // No epoll_ctl here: in a child after fork, that would change the parent's set.
  ~LocalWatch() override {
    for (const int fd : {pipe_, timer_, epoll_}) {
      if (fd >= 0) close(fd);
    }
  }

  int fd() const override { return epoll_; }

  mapc_status Start() {
    epoll_ = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ >= 0) timer_ = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (timer_ < 0 || !Listen(timer_)) return MAPC_ERR_SYSTEM;
    std::unique_ptr<mapc_snapshot> news;
    if (Look(news) != MAPC_ERR_TIMEOUT) SetTimer(kAtOnce);
    return MAPC_OK;
  }

  mapc_status Take(mapc_snapshot*& snapshot) override {
    const std::lock_guard lock(mutex_);
    std::unique_ptr<mapc_snapshot> news;
    const mapc_status status = Look(news);
    if (status != MAPC_OK) return status;
    seen_ = IdentityOf(*news);
    snapshot = news.release();
    return MAPC_OK;
  }

 private:
  bool Listen(int fd) const {
    epoll_event event{.events = EPOLLIN};
    return epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &event) == 0;
  }

  // Also clears an earlier expiry.
  void SetTimer(timespec after) const {
    const itimerspec once{.it_value = after};
    timerfd_settime(timer_, 0, &once, nullptr);
  }

  // Returns whether a daemon holds the other end, and so will hang up.
  bool ReopenPipe() {
    if (pipe_ >= 0) {
      // Closing would not remove it from the set while a forked child has a copy.
      epoll_ctl(epoll_, EPOLL_CTL_DEL, pipe_, nullptr);
      close(pipe_);
    }
    pipe_ = open(pipe_path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char byte = 0;
    return pipe_ >= 0 && Listen(pipe_) && read(pipe_, &byte, 1) < 0 && errno == EAGAIN;
  }

  // The pipe comes first and the root second, the reverse of the writer's order: an epoch that this
  // look misses is then certain to hang up.
  mapc_status Look(std::unique_ptr<mapc_snapshot>& news) {
    SetTimer(kRetry);
    // The first pipe may be one that the daemon has replaced at this very moment.
    bool attended = ReopenPipe();
    if (!attended) attended = ReopenPipe();
    const mapc_status status = mapclient::OpenSnapshot(run_dir_, news);
    if (attended && status != MAPC_ERR_SYSTEM) SetTimer(kNever);
    const bool nothing_new =
        status == MAPC_ERR_NO_MAP || (status == MAPC_OK && IdentityOf(*news) == seen_);
    return nothing_new ? MAPC_ERR_TIMEOUT : status;
  }

  const std::filesystem::path run_dir_;
  const std::filesystem::path pipe_path_;
  int epoll_ = -1;
  int timer_ = -1;
  std::mutex mutex_;  // Guards what follows.
  int pipe_ = -1;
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
