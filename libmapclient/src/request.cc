#include "libmapclient/src/request.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include <thread>

namespace mapclient {
namespace {

using namespace std::chrono_literals;
using mapperd::requests::Code;
using mapperd::requests::Reply;
using Clock = std::chrono::steady_clock;

[[noreturn]] void Throw(int error) { throw std::system_error(error, std::generic_category()); }

// One connection, for one request.
class Call {
 public:
  Call() : socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
    if (socket_ < 0) Throw(errno);
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { close(socket_); }

  Reply Run(const std::string& path, const std::string& request, Clock::time_point deadline) const {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (path.size() >= sizeof address.sun_path) Throw(ENAMETOOLONG);
    path.copy(address.sun_path, path.size());
    if (connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      if (errno == EAGAIN) return Busy();
      if (errno != ENOENT && errno != ECONNREFUSED && errno != ENOTDIR) Throw(errno);
      return {Code::kUnavailable, "no daemon answers at " + path};
    }
    // A request fits the socket's buffer. A daemon with no room for the connection has closed it.
    if (send(socket_, request.data(), request.size(), MSG_NOSIGNAL) < 0) return Busy();
    shutdown(socket_, SHUT_WR);
    return Receive(deadline);
  }

 private:
  static Reply Busy() { return {Code::kBusy, "the daemon has too many requests"}; }

  Reply Receive(Clock::time_point deadline) const {
    std::string received;
    std::array<char, 8192> buffer;
    while (received.size() <= mapperd::requests::kMaxReplyBytes + buffer.size()) {
      const ssize_t got = read(socket_, buffer.data(), buffer.size());
      if (got > 0) {
        std::optional<Reply> reply =
            mapperd::requests::DecodeReply(received.append(buffer.data(), got));
        if (reply) return *std::move(reply);
        continue;
      }
      if (got == 0 || (errno != EAGAIN && errno != EINTR)) return Busy();
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
      if (left <= 0ms) return {Code::kUnavailable, "the daemon did not answer in time"};
      pollfd watched{.fd = socket_, .events = POLLIN};
      poll(&watched, 1, static_cast<int>(left.count()));
    }
    Throw(EMSGSIZE);
  }

  const int socket_;
};

}  // namespace

Reply Ask(const std::filesystem::path& run_dir, const mapperd::requests::Request& request,
          std::chrono::milliseconds patience,
          const std::function<void(Reply&)>& before_hanging_up) {
  const std::string bytes = Encode(request);
  if (bytes.size() > mapperd::requests::kMaxRequestBytes) {
    return {Code::kLimit, "the request is too long"};
  }
  const Clock::time_point deadline = Clock::now() + patience;
  for (auto pause = 5ms;; pause = std::min(2 * pause, 250ms)) {
    const Call call;
    Reply reply = call.Run(run_dir / mapperd::requests::kSocket, bytes, deadline);
    if (before_hanging_up && reply.code == Code::kOk) before_hanging_up(reply);
    if (reply.code != Code::kBusy || Clock::now() + pause >= deadline) return reply;
    std::this_thread::sleep_for(pause);
  }
}

mapc_status StatusOf(Code code) {
  switch (code) {
    case Code::kOk:
      return MAPC_OK;
    case Code::kInvalid:
      return MAPC_ERR_INVALID;
    case Code::kUnknownCluster:
      return MAPC_ERR_UNKNOWN_CLUSTER;
    case Code::kNotPeer:
      return MAPC_ERR_CREDENTIAL;
    case Code::kPeerDown:
      return MAPC_ERR_REMOTE;
    case Code::kUnknownName:
      return MAPC_ERR_UNKNOWN_NAME;
    case Code::kTaken:
      return MAPC_ERR_NAME_TAKEN;
    case Code::kLimit:
      return MAPC_ERR_LIMIT;
    default:
      return MAPC_ERR_NO_DAEMON;
  }
}

}  // namespace mapclient
