#include "mapperd/agent/tree_transport.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr std::size_t kMostQueuedBytes = 4 * Connections::kMaxBytesFromDialer;  // Of one link.
constexpr std::chrono::minutes kLogEvery{1};  // Strangers can call at will.
constexpr std::size_t kOverheadBytes = 256;   // So that empty messages count too.

}  // namespace

absl::StatusOr<std::unique_ptr<TreeTransport>> TreeTransport::Start(const std::string& address,
                                                                    const Keyring& keyring,
                                                                    Post post,
                                                                    Listeners listeners) {
  std::unique_ptr<TreeTransport> registry(
      new TreeTransport(keyring, std::move(post), std::move(listeners)));
  TreeTransport* self = registry.get();
  const auto on_open = [self](ConnectionId link, const Connections::Peer& peer) {
    if (!peer.dialed_us) return;
    self->post_([=] {
      self->wires_[link];
      self->listeners_.on_accepted(link, peer);
    });
  };
  const auto on_close = [self](ConnectionId link, const absl::Status& why) {
    self->post_([=] { self->Fail(link, why.ok() ? "it hung up" : std::string(why.message())); });
  };
  auto links =
      Connections::Start(address, keyring,
                         {on_open, std::bind_front(&TreeTransport::Queue, self), on_close,
                          self->listeners_.now, std::bind_front(&TreeTransport::LogRefusal, self),
                          self->listeners_.streams, self->listeners_.foreign});
  if (!links.ok()) return links.status();
  registry->links_ = *std::move(links);
  return registry;
}

void TreeTransport::LogRefusal(const std::string& host, const absl::Status& why) {
  if (Clock::now() < next_log_) return;
  next_log_ = Clock::now() + kLogEvery;
  Log(Severity::kWarning,
      Printable(fmt::format("no link with {}: {}", host, std::string(why.message()))));
}

// On the links' thread, like the one before.
void TreeTransport::Queue(ConnectionId link, std::string bytes) {
  // A whole map from the parent may be larger than the limit by itself.
  const std::size_t size =
      std::min(bytes.size(), Connections::kMaxBytesFromDialer) + kOverheadBytes;
  const std::lock_guard lock(queued_mutex_);
  if (queued_bytes_[link] > kMostQueuedBytes) return;
  const bool is_flooded = (queued_bytes_[link] += size) > kMostQueuedBytes;
  post_([=, this, bytes = std::move(bytes)] {
    {
      const std::lock_guard reading(queued_mutex_);
      queued_bytes_[link] -= size;
      if (queued_bytes_[link] == 0) queued_bytes_.erase(link);
    }
    is_flooded ? Fail(link, "it sends faster than this node can read") : Receive(link, bytes);
  });
}

void TreeTransport::Receive(ConnectionId link, const std::string& bytes) {
  const auto wire = wires_.find(link);
  if (wire == wires_.end()) return;
  absl::StatusOr<Received> received = wire->second.Decode(bytes, *keyring_.current());
  if (!received.ok()) return Fail(link, std::string(received.status().message()));
  listeners_.on_received(link, *std::move(received));
}

void TreeTransport::Fail(ConnectionId link, const std::string& why) {
  if (!wires_.contains(link)) return;
  Close(link);
  listeners_.on_closed(link, why);
}

ConnectionId TreeTransport::Dial(const std::string& address) {
  const ConnectionId link = links_->Dial(address);
  wires_[link];
  return link;
}

void TreeTransport::Send(ConnectionId link, const Message& message) {
  if (const auto wire = wires_.find(link); wire != wires_.end()) {
    Send(link, wire->second.Encode(message));
  }
}

void TreeTransport::Send(ConnectionId link, std::string bytes) {
  links_->Send(link, std::make_shared<const std::string>(std::move(bytes)));
}

void TreeTransport::Close(ConnectionId link) {
  if (wires_.erase(link) > 0) links_->Close(link);
}

}  // namespace mapperd
