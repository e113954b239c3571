#include "mapperd/agent/tree_transport.h"

#include "common/base/log.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// A connection is closed when more than this is waiting for the agent's thread.
constexpr std::size_t kMaxQueuedBytes = 4 * Connections::kMaxBytesFromDialer;
constexpr std::size_t kOverheadBytes = 256;  // Added to each message, so that empty ones count too.
constexpr std::chrono::minutes kLogInterval{1};  // Anybody can cause a refusal at will.

}  // namespace

absl::Status TreeTransport::Start(const std::string& address) {
  const auto on_open = [this](ConnectionId id, const Connections::Peer& peer) {
    if (!peer.dialed_us) return;
    post_([=, this] {
      codecs_[id];
      listeners_.on_accepted(id, peer);
    });
  };
  const auto on_close = [this](ConnectionId id, const absl::Status& why) {
    post_([=, this] { Fail(id, why.ok() ? "it hung up" : std::string(why.message())); });
  };
  ASSIGN_OR_RETURN(
      connections_,
      Connections::Start(address, keyring_,
                         {on_open, std::bind_front(&TreeTransport::Enqueue, this), on_close,
                          listeners_.now, std::bind_front(&TreeTransport::LogRefusal, this),
                          listeners_.streams, listeners_.peer_clusters}));
  return absl::OkStatus();
}

void TreeTransport::LogRefusal(const std::string& host, const absl::Status& why) {
  if (Clock::now() < next_log_) return;
  next_log_ = Clock::now() + kLogInterval;
  Log(Severity::kWarning,
      Printable(fmt::format("no connection with {}: {}", host, std::string(why.message()))));
}

void TreeTransport::Enqueue(ConnectionId id, std::string bytes) {
  // Cap each message's cost, because one whole map from the parent may exceed the limit.
  const std::size_t size =
      std::min(bytes.size(), Connections::kMaxBytesFromDialer) + kOverheadBytes;
  const MutexLock lock(mutex_);
  if (queued_bytes_[id] > kMaxQueuedBytes) return;
  const bool is_flooded = (queued_bytes_[id] += size) > kMaxQueuedBytes;
  post_([=, this, bytes = std::move(bytes)] {
    {
      const MutexLock dequeuing(mutex_);
      queued_bytes_[id] -= size;
      if (queued_bytes_[id] == 0) queued_bytes_.erase(id);
    }
    is_flooded ? Fail(id, "it sends faster than this node can read") : Receive(id, bytes);
  });
}

void TreeTransport::Receive(ConnectionId id, const std::string& bytes) {
  const auto codec = codecs_.find(id);
  if (codec == codecs_.end()) return;
  absl::StatusOr<Received> received = codec->second.Decode(bytes, *keyring_.current());
  if (!received.ok()) return Fail(id, std::string(received.status().message()));
  listeners_.on_received(id, *std::move(received));
}

void TreeTransport::Fail(ConnectionId id, const std::string& why) {
  if (!codecs_.contains(id)) return;
  Close(id);
  listeners_.on_closed(id, why);
}

ConnectionId TreeTransport::Dial(const std::string& address) {
  const ConnectionId id = connections_->Dial(address);
  codecs_[id];
  return id;
}

void TreeTransport::Send(ConnectionId id, const Message& message) {
  if (const auto codec = codecs_.find(id); codec != codecs_.end()) {
    Send(id, codec->second.Encode(message));
  }
}

void TreeTransport::Send(ConnectionId id, std::string bytes) {
  connections_->Send(id, std::make_shared<const std::string>(std::move(bytes)));
}

void TreeTransport::Close(ConnectionId id) {
  if (codecs_.erase(id) > 0) connections_->Close(id);
}

}  // namespace mapperd
