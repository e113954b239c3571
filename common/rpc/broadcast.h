// A sequence of messages that any number of subscribers read, each at its own pace.
#pragma once

#include <deque>
#include <map>

#include "common/base/mutex.h"
#include "common/rpc/stream.h"

namespace mapperd {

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
