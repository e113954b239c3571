// The functions of mapclient_names.h, which publish, look up and withdraw MPI port names.
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#include "common/requests/client.h"
#include "common/requests/names.h"
#include "libmapclient/src/snapshot.h"
#include "mapclient_names.h"

namespace mapclient {
namespace {

using namespace std::chrono_literals;
namespace requests = mapperd::requests;
using Clock = std::chrono::steady_clock;
using requests::AskDaemon;
using requests::Code;
using requests::Packer;
using requests::Reply;

static_assert(MAPC_MAX_NAME == requests::kMaxNameBytes);
static_assert(MAPC_MAX_PORT_NAME == requests::kMaxPortBytes);

// The write ends of the pipes by which the daemon knows that this process lives, one for each of
// its names. They are closed in a forked child, which must not keep the parent's names alive.
class LivenessPipes {
 public:
  // Never destroyed, since other threads may still call while the process exits.
  static LivenessPipes& OfProcess() {
    static LivenessPipes& pipes = *new LivenessPipes;
    return pipes;
  }

  // Opens a pipe, and keeps it open. Returns false if the daemon has already closed its end.
  bool Hold(const std::filesystem::path& path) {
    const std::lock_guard lock(mutex_);
    Pipe& pipe = pipes_.emplace_back();
    pipe.fd = open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW);
    if (pipe.fd >= 0 && fstat(pipe.fd, &pipe.identity) == 0) return true;
    const int error = errno;
    pipes_.pop_back();
    if (error == ENOENT || error == ENXIO) return false;
    throw std::system_error(error, std::generic_category());
  }

  void CloseWithdrawn() {
    const std::lock_guard lock(mutex_);
    Close(false);
  }

 private:
  struct Pipe {
    int fd = -1;
    struct stat identity{};
  };

  LivenessPipes() {
    const auto in_child = [] {
      OfProcess().Close(true);
      OfProcess().mutex_.unlock();
    };
    const int error = pthread_atfork([] { OfProcess().mutex_.lock(); },
                                     [] { OfProcess().mutex_.unlock(); }, in_child);
    if (error != 0) throw std::system_error(error, std::generic_category());
  }

  // Closes the pipes that the daemon has unlinked, or else all.
  void Close(bool all) {
    std::erase_if(pipes_, [&](const Pipe& pipe) {
      // The program may have closed the descriptor, and opened another file under its number.
      struct stat now{};
      const bool is_ours = fstat(pipe.fd, &now) == 0 && now.st_dev == pipe.identity.st_dev &&
                           now.st_ino == pipe.identity.st_ino;
      if (is_ours && !all && now.st_nlink > 0) return false;
      if (is_ours) close(pipe.fd);
      return true;
    });
  }

  std::mutex mutex_;
  std::vector<Pipe> pipes_;
};

bool IsTransient(Code code) {
  return code == Code::kUnknownName || code == Code::kUnavailable || code == Code::kBusy ||
         code == Code::kPeerDown;
}

// Polls with a growing interval, which adds at most an eighth to the wait for a name.
Reply AskUntilFound(const std::filesystem::path& run_dir, const requests::Request& request,
                    int timeout_ms) {
  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline =
      timeout_ms < 0 ? Clock::time_point::max() : start + std::chrono::milliseconds(timeout_ms);
  while (true) {
    // Long enough to learn that a peer is down, or for a new coordinator to rebuild its directory.
    Reply reply = AskDaemon(run_dir, request, 10s);
    const Clock::time_point now = Clock::now();
    if (!IsTransient(reply.code) || now >= deadline) return reply;
    std::this_thread::sleep_for(
        std::min(std::clamp<Clock::duration>((now - start) / 8, 10ms, 1s), deadline - now));
  }
}

}  // namespace
}  // namespace mapclient

using namespace mapclient;

mapc_status mapc_name_publish(const char* run_dir, const char* name, const char* port,
                              uint32_t flags) {
  if (!name || !port || (flags & ~MAPC_PUBLISH_SHARED) != 0) return MAPC_ERR_INVALID;
  if (std::strlen(name) > MAPC_MAX_NAME) return MAPC_ERR_LIMIT;
  if (!requests::IsValidName(name)) return MAPC_ERR_INVALID;
  if (std::strlen(port) > MAPC_MAX_PORT_NAME) return MAPC_ERR_LIMIT;
  return Guarded([&] {
    const std::filesystem::path folder = ChooseRunDir(run_dir);
    LivenessPipes& pipes = LivenessPipes::OfProcess();
    pipes.CloseWithdrawn();
    const auto hold = [&](Reply& reply) {
      if (!pipes.Hold(folder / reply.body)) reply.code = Code::kUnavailable;
    };
    const std::string body = Packer().Text(name).Text(port).Number(flags).Take();
    return StatusOf(
        AskDaemon(folder, {requests::Kind::kPublish, "", body}, requests::kReplyTimeout, hold)
            .code);
  });
}

mapc_status mapc_name_lookup(const char* run_dir, const char* name, const char* owner,
                             int timeout_ms, char* port, size_t size) {
  if (!name || !port) return MAPC_ERR_INVALID;
  if (owner && (*owner == '\0' || std::strlen(owner) > requests::kMaxLabelBytes)) {
    return MAPC_ERR_INVALID;
  }
  const char* slash = std::strchr(name, '/');
  const std::string_view cluster(name, slash ? slash - name : 0);
  const std::string_view bare = slash ? slash + 1 : name;
  if (!requests::IsValidName(bare) || (slash && !requests::IsValidName(cluster)))
    return MAPC_ERR_INVALID;
  return Guarded([&] {
    const std::string body = Packer().Text(bare).Text(owner ? owner : "").Take();
    const Reply reply = AskUntilFound(
        ChooseRunDir(run_dir), {requests::Kind::kLookUp, std::string(cluster), body}, timeout_ms);
    if (!reply.ok()) return StatusOf(reply.code);
    if (reply.body.size() >= size) return MAPC_ERR_LIMIT;
    std::memcpy(port, reply.body.c_str(), reply.body.size() + 1);
    return MAPC_OK;
  });
}

mapc_status mapc_name_withdraw(const char* run_dir, const char* name) {
  if (!name || !requests::IsValidName(name)) return MAPC_ERR_INVALID;
  return Guarded([&] {
    const Reply reply = AskDaemon(ChooseRunDir(run_dir),
                                  {requests::Kind::kWithdraw, "", Packer().Text(name).Take()});
    LivenessPipes::OfProcess().CloseWithdrawn();
    return StatusOf(reply.code);
  });
}
