#include "tests/cluster/peer.h"

#include "fmt/core.h"
#include "tools/sim/site.h"

namespace mapperd::test {

Peer::Peer(const std::filesystem::path& credential)
    : keyring_(OpenKeyring(credential)), credential_(keyring_->current()) {
  links_ = Must(Connections::Start("127.0.0.1:0", *keyring_,
                                   {.on_open =
                                        [this](ConnectionId link, const Connections::Peer& peer) {
                                          const std::lock_guard lock(mutex_);
                                          known_[link].identity = peer.identity;
                                          if (peer.dialed_us) accepted_.push_back(link);
                                        },
                                    .on_message =
                                        [this](ConnectionId link, std::string message) {
                                          const std::lock_guard lock(mutex_);
                                          known_[link].messages.push_back(std::move(message));
                                        },
                                    .on_close =
                                        [this](ConnectionId link, absl::Status why) {
                                          const std::lock_guard lock(mutex_);
                                          known_[link].closed = std::move(why);
                                        },
                                    .now = [] { return std::optional<Time>(); }}));
}

std::string Peer::address() const { return fmt::format("127.0.0.1:{}", links_->port()); }

Join Peer::Hello(Protocols protocols) const {
  return {protocols, MemberId{links_->port()}, links_->port()};
}

ConnectionId Peer::Join(const std::string& address, Protocols protocols) {
  const ConnectionId link = Dial(address);
  Send(link, Hello(protocols));
  return link;
}

ConnectionId Peer::Accept() {
  ConnectionId link{};
  WaitFor("a caller", [&] {
    if (accepted_.empty()) return false;
    link = accepted_.front();
    accepted_.pop_front();
    return true;
  });
  Await<mapperd::Join>(link);
  return link;
}

Identity Peer::IdentityOf(ConnectionId link) {
  std::optional<Identity> identity;
  WaitFor("the link to open", [&] { return (identity = known_[link].identity).has_value(); });
  return *identity;
}

void Peer::SendBytes(ConnectionId link, std::string bytes) {
  links_->Send(link, std::make_shared<const std::string>(std::move(bytes)));
}

absl::StatusOr<std::string> Peer::Ask(ConnectionId link, ForwardedRequest::Kind kind,
                                      std::string request) {
  SendBytes(link, TreeCodec::Encode(ForwardedRequest{1, kind, std::move(request)}));
  for (;;) {
    Received received = Next(link);
    if (auto* reply = std::get_if<ForwardedReply>(&received)) return std::move(reply->response);
  }
}

std::size_t Peer::AwaitClose(ConnectionId link) {
  WaitFor("the link to close", [&] { return known_[link].closed.has_value(); });
  const std::lock_guard lock(mutex_);
  return known_[link].messages.size();
}

void Peer::WaitFor(std::string_view what, const std::function<bool()>& condition) {
  const auto holds = [&] {
    const std::lock_guard lock(mutex_);
    return condition();
  };
  if (!WaitUntil(holds)) throw std::runtime_error(fmt::format("waited in vain for {}", what));
}

Received Peer::Next(ConnectionId link) {
  WaitFor("a message", [&] { return !known_[link].messages.empty() || known_[link].closed; });
  const std::lock_guard lock(mutex_);
  Link& it = known_[link];
  if (it.messages.empty()) throw std::runtime_error("the link closed: " + it.closed->ToString());
  Received received = Must(it.wire.Decode(it.messages.front(), *credential_));
  it.messages.pop_front();
  // A parent drops a child that does not say how many messages it has had.
  if (const Message* message = std::get_if<Message>(&received);
      message && std::holds_alternative<JoinReply>(*message)) {
    Send(link, SubtreeReport{.answers = ~std::uint64_t{0}, .is_whole = true});
  }
  return received;
}

}  // namespace mapperd::test
