#include "libmapclient/mpi/grow/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <climits>
#include <system_error>

namespace mapclient::grow {

Descriptor Own(int fd, const char* call) {
  if (fd < 0) throw std::system_error(errno, std::generic_category(), call);
  return Descriptor(fd);
}

bool WaitFor(int fd, short events, WaitLimit limit) {
  do {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(limit.deadline - Clock::now());
    std::array<pollfd, 2> fds = {{{fd, events}, {limit.stop_fd, POLLIN}}};
    poll(fds.data(), fds.size(), std::clamp<std::int64_t>(left.count(), 0, INT_MAX));
    if (fds[1].revents) throw GrowError(MAPC_GROW_ERR_LOST, "the request was cancelled");
    if (fds[0].revents) return true;
  } while (Clock::now() < limit.deadline);
  return false;
}

std::optional<std::string> Channel::Read(WaitLimit limit) {
  std::array<char, 4096> buffer{};
  std::size_t end = 0;
  while ((end = unread_.find('\n')) == std::string::npos) {
    if (has_ended_ || !WaitFor(socket_.get(), POLLIN, limit)) return std::nullopt;
    const ssize_t size = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) continue;
    has_ended_ = size <= 0 || unread_.size() > buffer.size();
    if (!has_ended_) unread_.append(buffer.data(), size);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

// The protocol has only a few short lines, so they always fit in the socket's buffer.
void Channel::Write(const std::string& line) const {
  send(socket_.get(), (line + '\n').data(), line.size() + 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void Channel::FinishWriting() const { shutdown(socket_.get(), SHUT_WR); }

}  // namespace mapclient::grow
