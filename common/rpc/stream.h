// The response of a long-lived call, produced one message at a time. The server asks for the next
// message only after it has written the previous one, so a slow reader costs no more memory than a
// fast reader. Both the unix sockets and the TCP port serve streams.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/base/mutex.h"

namespace mapperd {

// A serialized message. Any number of calls can send the same one without copying it.
using SharedBytes = std::shared_ptr<const std::string>;

// For use on one thread.
class Stream {
 public:
  // Tells the server that Next() may have a message. Any thread may call it until the stream is
  // destroyed. It must neither block nor use the stream.
  using Wake = std::function<void()>;

  virtual ~Stream() = default;

  // Returns the next message, or null if there is none before the next Wake. An error ends the
  // call. Must not block.
  virtual absl::StatusOr<SharedBytes> Next() = 0;
};

// Opens a stream for a call. `request` is the call's first message, and may be any bytes. Must not
// block.
using OpenStream = std::function<absl::StatusOr<std::unique_ptr<Stream>>(const std::string& request,
                                                                         Stream::Wake wake)>;

using Streams = std::map<std::string, OpenStream>;  // By "/package.Service/Method".

// A sequence of messages that any number of subscribers read, each at its own pace.
//
// Any thread may call any method, and none waits for a subscriber. Must outlive its streams.
class Broadcast {
 public:
  // A subscriber that falls further behind than this skips to the newest message.
  static constexpr std::size_t kMaxBacklog = 64;

  explicit Broadcast(std::string first_message) { Add(std::move(first_message)); }

  void Add(std::string message);
  SharedBytes Newest() const;

  // Returns a stream of the newest message and all that follow.
  std::unique_ptr<Stream> Subscribe(Stream::Wake wake);

 private:
  class Subscriber;

  mutable Mutex mutex_;
  std::deque<SharedBytes> backlog_ ABSL_GUARDED_BY(mutex_);
  std::uint64_t added_ ABSL_GUARDED_BY(mutex_) = 0;  // Counts every message so far.
  std::map<const Subscriber*, Stream::Wake> subscribers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mapperd
