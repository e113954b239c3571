// Exchanges lines of text over a socket. Every wait has a deadline, and can be cancelled.
#pragma once

#include <optional>
#include <utility>

#include "common/base/descriptor.h"
#include "libmapclient/mpi/grow/grow_request.h"

namespace mapclient::grow {

using mapperd::Descriptor;

// Takes ownership of what the system call `call` returned. Throws if that call failed.
Descriptor Own(int fd, const char* call);

// When a wait must end. The default waits for ever.
struct WaitLimit {
  Time deadline = Time::max();
  int stop_fd = -1;  // A wait throws once this descriptor is readable.

  WaitLimit AtMost(Clock::duration time) const {
    return {std::min(deadline, Clock::now() + time), stop_fd};
  }
};

// Waits until poll() reports `events` on `fd`. Returns false if the deadline comes first. With a
// negative `fd`, it only sleeps.
bool WaitFor(int fd, short events, WaitLimit limit);

class Channel {
 public:
  explicit Channel(Descriptor socket = Descriptor()) : socket_(std::move(socket)) {}

  // Returns the next line, without its newline. Returns nothing if the deadline passes or the
  // channel has ended.
  std::optional<std::string> Read(WaitLimit limit);
  // Appends a newline. Never blocks. A failure shows at the next Read().
  void Write(const std::string& line) const;
  void FinishWriting() const;
  // True once Read() has met the end of the stream, an error, or a line that is far too long.
  bool has_ended() const { return has_ended_; }

 private:
  Descriptor socket_;
  std::string unread_;
  bool has_ended_ = false;
};

}  // namespace mapclient::grow
