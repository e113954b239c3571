#include "mapperd/cluster/switchboard.h"

#include "fmt/core.h"
#include "mapperd/host/clock.h"
#include "mapperd/host/log.h"

namespace mapperd {
namespace {

constexpr std::size_t kMostQueuedBytes = 4 * Links::kMaxBytesFromDialer;  // Of one link.
constexpr std::chrono::minutes kLogEvery{1};  // Strangers can call at will.
constexpr std::size_t kOverheadBytes = 256;   // So that empty messages count too.

}  // namespace

absl::StatusOr<std::unique_ptr<Switchboard>> Switchboard::Start(const std::string& address,
                                                                const Keyring& keyring, Post post,
                                                                Listeners listeners) {
  std::unique_ptr<Switchboard> board(
      new Switchboard(keyring, std::move(post), std::move(listeners)));
  Switchboard* self = board.get();
  const auto on_open = [self](LinkId link, const Links::Peer& peer) {
    if (!peer.dialed_us) return;
    self->post_([=] {
      self->wires_[link];
      self->listeners_.on_accepted(link, peer);
    });
  };
  const auto on_close = [self](LinkId link, const absl::Status& why) {
    self->post_([=] { self->Fail(link, why.ok() ? "it hung up" : std::string(why.message())); });
  };
  auto links = Links::Start(address, keyring,
                            {on_open, std::bind_front(&Switchboard::Queue, self), on_close,
                             self->listeners_.now, std::bind_front(&Switchboard::LogRefusal, self),
                             self->listeners_.streams, self->listeners_.foreign});
  if (!links.ok()) return links.status();
  board->links_ = *std::move(links);
  return board;
}

void Switchboard::LogRefusal(const std::string& host, const absl::Status& why) {
  if (Clock::now() < next_log_) return;
  next_log_ = Clock::now() + kLogEvery;
  Log(Severity::kWarning,
      Printable(fmt::format("no link with {}: {}", host, std::string(why.message()))));
}

// On the links' thread, like the one before.
void Switchboard::Queue(LinkId link, std::string bytes) {
  // A whole map from the parent may be larger than the limit by itself.
  const std::size_t size = std::min(bytes.size(), Links::kMaxBytesFromDialer) + kOverheadBytes;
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

void Switchboard::Receive(LinkId link, const std::string& bytes) {
  const auto wire = wires_.find(link);
  if (wire == wires_.end()) return;
  absl::StatusOr<Received> received = wire->second.Decode(bytes, *keyring_.current());
  if (!received.ok()) return Fail(link, std::string(received.status().message()));
  listeners_.on_received(link, *std::move(received));
}

void Switchboard::Fail(LinkId link, const std::string& why) {
  if (!wires_.contains(link)) return;
  Close(link);
  listeners_.on_closed(link, why);
}

LinkId Switchboard::Dial(const std::string& address) {
  const LinkId link = links_->Dial(address);
  wires_[link];
  return link;
}

void Switchboard::Send(LinkId link, const Message& message) {
  if (const auto wire = wires_.find(link); wire != wires_.end()) {
    Send(link, wire->second.Encode(message));
  }
}

void Switchboard::Send(LinkId link, std::string bytes) {
  links_->Send(link, std::make_shared<const std::string>(std::move(bytes)));
}

void Switchboard::Close(LinkId link) {
  if (wires_.erase(link) > 0) links_->Close(link);
}

}  // namespace mapperd
