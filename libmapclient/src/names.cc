#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#include "common/requests/names.h"
#include "libmapclient/src/request.h"
#include "libmapclient/src/snapshot.h"
#include "mapclient_names.h"

namespace mapclient {
namespace {

using namespace std::chrono_literals;
namespace requests = mapperd::requests;
using Clock = std::chrono::steady_clock;
using requests::Code;
using requests::Kind;
using requests::Packer;
using requests::Reply;

static_assert(MAPC_MAX_NAME == requests::kMaxNameBytes);
static_assert(MAPC_MAX_PORT_NAME == requests::kMaxPortBytes);

// The pipes by which the daemon knows that this process lives: one for each of its names. A child
// must not keep them open.
class Tethers {
 public:
  // Never destroyed, since other threads may still call while the process exits.
  static Tethers& OfProcess() {
    static Tethers& tethers = *new Tethers;
    return tethers;
  }

  // False if the daemon has let go of it.
  bool Hold(const std::filesystem::path& path) {
    const std::lock_guard lock(mutex_);
    Held& held = held_.emplace_back();
    held.fd = open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW);
    if (held.fd >= 0 && fstat(held.fd, &held.about) == 0) return true;
    const int error = errno;
    held_.pop_back();
    if (error == ENOENT || error == ENXIO) return false;
    throw std::system_error(error, std::generic_category());
  }

  void CloseWithdrawn() {
    const std::lock_guard lock(mutex_);
    Close(false);
  }

 private:
  struct Held {
    int fd = -1;
    struct stat about{};
  };

  Tethers() {
    const auto in_child = [] {
      OfProcess().Close(true);
      OfProcess().mutex_.unlock();
    };
    const int error = pthread_atfork([] { OfProcess().mutex_.lock(); },
                                     [] { OfProcess().mutex_.unlock(); }, in_child);
    if (error != 0) throw std::system_error(error, std::generic_category());
  }

  void Close(bool all) {
    std::erase_if(held_, [&](const Held& held) {
      // The program may have closed it, and opened something else under its number.
      struct stat now{};
      const bool is_ours = fstat(held.fd, &now) == 0 && now.st_dev == held.about.st_dev &&
                           now.st_ino == held.about.st_ino;
      if (is_ours && !all && now.st_nlink > 0) return false;
      if (is_ours) close(held.fd);
      return true;
    });
  }

  std::mutex mutex_;
  std::vector<Held> held_;
};

mapc_status CheckName(std::string_view name) {
  if (name.size() > MAPC_MAX_NAME) return MAPC_ERR_LIMIT;
  return requests::IsName(name) ? MAPC_OK : MAPC_ERR_INVALID;
}

bool MayPass(Code code) {
  return code == Code::kUnknownName || code == Code::kUnavailable || code == Code::kBusy ||
         code == Code::kPeerDown;
}

// Asks ever more seldom, so that a name is found at most an eighth of the wait late.
Reply AskUntilFound(const std::filesystem::path& run_dir, const requests::Request& request,
                    int timeout_ms) {
  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline =
      timeout_ms < 0 ? Clock::time_point::max() : start + std::chrono::milliseconds(timeout_ms);
  while (true) {
    // Long enough to learn that a peer is down, or for a new coordinator to gather the names.
    Reply reply = Ask(run_dir, request, 10s);
    const Clock::time_point now = Clock::now();
    if (!MayPass(reply.code) || now >= deadline) return reply;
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
  if (const mapc_status status = CheckName(name); status != MAPC_OK) return status;
  if (std::strlen(port) > MAPC_MAX_PORT_NAME) return MAPC_ERR_LIMIT;
  return Guarded([&] {
    const std::filesystem::path folder = ChooseRunDir(run_dir);
    Tethers& tethers = Tethers::OfProcess();
    tethers.CloseWithdrawn();
    const auto hold = [&](Reply& reply) {
      if (!tethers.Hold(folder / reply.body)) reply.code = Code::kUnavailable;
    };
    const std::string body = Packer().Text(name).Text(port).Number(flags).Take();
    return StatusOf(Ask(folder, {Kind::kPublish, "", body}, kPatience, hold).code);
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
  if (!requests::IsName(bare) || (slash && !requests::IsName(cluster))) return MAPC_ERR_INVALID;
  return Guarded([&] {
    const std::string body = Packer().Text(bare).Text(owner ? owner : "").Take();
    const Reply reply = AskUntilFound(ChooseRunDir(run_dir),
                                      {Kind::kLookUp, std::string(cluster), body}, timeout_ms);
    if (reply.code != Code::kOk) return StatusOf(reply.code);
    if (reply.body.size() >= size) return MAPC_ERR_LIMIT;
    std::memcpy(port, reply.body.c_str(), reply.body.size() + 1);
    return MAPC_OK;
  });
}

mapc_status mapc_name_withdraw(const char* run_dir, const char* name) {
  if (!name || !requests::IsName(name)) return MAPC_ERR_INVALID;
  return Guarded([&] {
    const Reply reply =
        Ask(ChooseRunDir(run_dir), {Kind::kWithdraw, "", Packer().Text(name).Take()});
    Tethers::OfProcess().CloseWithdrawn();
    return StatusOf(reply.code);
  });
}
