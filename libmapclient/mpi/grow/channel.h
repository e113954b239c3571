// Lines of text over a socket, with every wait bounded by a time and by a stop signal.
#pragma once

#include <optional>
#include <utility>

#include "libmapclient/mpi/grow/order.h"

namespace mapclient::grow {

// Owns a descriptor.
class Fd {
 public:
  Fd() = default;
  Fd(int fd, const char* call);  // Takes what `call` returned, and throws if that failed.
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

struct Patience {
  Time until = Time::max();
  int stop = -1;  // A wait throws when this descriptor is readable.

  Patience AtMost(Clock::duration time) const {
    return {std::min(until, Clock::now() + time), stop};
  }
};

// For poll's `events`. False if the time ran out first.
bool Await(int fd, short events, Patience patience);

class Channel {
 public:
  explicit Channel(Fd socket = {}) : socket_(std::move(socket)) {}

  // A line without its end. None if the time runs out, or the channel has ended.
  std::optional<std::string> Read(Patience patience);
  // Never blocks. A failure shows at the next Read.
  void Write(const std::string& line) const;
  void FinishWriting() const;
  // Whether a Read has met the end, an error, or a line that is far too long.
  bool has_ended() const { return has_ended_; }

 private:
  Fd socket_;
  std::string unread_;
  bool has_ended_ = false;
};

}  // namespace mapclient::grow
