#include "common/rpc/stream.h"

namespace mapperd {

class Broadcast::Subscriber final : public Stream {
 public:
  Subscriber(Broadcast& source, std::uint64_t first) : source_(source), next_(first) {}
  ~Subscriber() override {
    const MutexLock lock(source_.mutex_);
    source_.subscribers_.erase(this);
  }

  absl::StatusOr<SharedBytes> Next() override {
    const MutexLock lock(source_.mutex_);
    std::uint64_t unread = source_.added_ - next_;
    if (unread == 0) return SharedBytes();
    if (unread > source_.backlog_.size()) unread = 1;
    next_ = source_.added_ - unread + 1;
    return source_.backlog_[source_.backlog_.size() - unread];
  }

 private:
  Broadcast& source_;
  std::uint64_t next_;  // Messages are numbered from zero.
};

void Broadcast::Add(std::string message) {
  const MutexLock lock(mutex_);
  backlog_.push_back(std::make_shared<const std::string>(std::move(message)));
  if (backlog_.size() > kMaxBacklog) backlog_.pop_front();
  ++added_;
  for (const auto& [subscriber, wake] : subscribers_) wake();
}

SharedBytes Broadcast::Newest() const {
  const MutexLock lock(mutex_);
  return backlog_.back();
}

std::unique_ptr<Stream> Broadcast::Subscribe(Stream::Wake wake) {
  const MutexLock lock(mutex_);
  auto subscriber = std::make_unique<Subscriber>(*this, added_ - 1);
  subscribers_.emplace(subscriber.get(), std::move(wake));
  return subscriber;
}

}  // namespace mapperd
