#include "tests/cluster/scripted_node.h"

#include "fmt/core.h"
#include "tools/sim/site.h"

namespace mapperd::test {

ScriptedNode::ScriptedNode(const std::filesystem::path& credential)
    : keyring_(OpenKeyring(credential)), credential_(keyring_->current()) {
  connections_ =
      Must(Connections::Start("127.0.0.1:0", *keyring_,
                              {.on_open =
                                   [this](ConnectionId connection, const Connections::Peer& peer) {
                                     const MutexLock lock(mutex_);
                                     known_[connection].identity = peer.identity;
                                     if (peer.dialed_us) accepted_.push_back(connection);
                                   },
                               .on_message =
                                   [this](ConnectionId connection, std::string message) {
                                     const MutexLock lock(mutex_);
                                     known_[connection].messages.push_back(std::move(message));
                                   },
                               .on_close =
                                   [this](ConnectionId connection, absl::Status why) {
                                     const MutexLock lock(mutex_);
                                     known_[connection].closed = std::move(why);
                                   },
                               .now = [] { return std::optional<Time>(); }}));
}

std::string ScriptedNode::address() const {
  return fmt::format("127.0.0.1:{}", connections_->port());
}

Join ScriptedNode::JoinMessage(Protocols protocols) const {
  return {protocols, MemberId{connections_->port()}, connections_->port()};
}

ConnectionId ScriptedNode::Join(const std::string& address, Protocols protocols) {
  const ConnectionId connection = Dial(address);
  Send(connection, JoinMessage(protocols));
  return connection;
}

ConnectionId ScriptedNode::Accept() {
  ConnectionId connection{};
  WaitFor("a caller", [&] {
    mutex_.AssumeHeld();

    if (accepted_.empty()) return false;
    connection = accepted_.front();
    accepted_.pop_front();
    return true;
  });
  Await<mapperd::Join>(connection);
  return connection;
}

Identity ScriptedNode::IdentityOf(ConnectionId connection) {
  std::optional<Identity> identity;
  WaitFor("the connection to open", [&] {
    mutex_.AssumeHeld();
    return (identity = known_[connection].identity).has_value();
  });
  return *identity;
}

void ScriptedNode::SendBytes(ConnectionId connection, std::string bytes) {
  connections_->Send(connection, std::make_shared<const std::string>(std::move(bytes)));
}

absl::StatusOr<std::string> ScriptedNode::Ask(ConnectionId connection, ForwardedRequest::Kind kind,
                                              std::string request) {
  SendBytes(connection, TreeCodec::Encode(ForwardedRequest{1, kind, std::move(request)}));
  for (;;) {
    Received received = Next(connection);
    if (auto* reply = std::get_if<ForwardedReply>(&received)) return std::move(reply->response);
  }
}

std::size_t ScriptedNode::AwaitClose(ConnectionId connection) {
  WaitFor("the connection to close", [&] {
    mutex_.AssumeHeld();
    return known_[connection].closed.has_value();
  });
  const MutexLock lock(mutex_);
  return known_[connection].messages.size();
}

void ScriptedNode::WaitFor(std::string_view what, const std::function<bool()>& condition) {
  const auto holds = [&] {
    const MutexLock lock(mutex_);
    return condition();
  };
  if (!WaitUntil(holds)) throw std::runtime_error(fmt::format("waited in vain for {}", what));
}

Received ScriptedNode::Next(ConnectionId connection) {
  WaitFor("a message", [&] {
    mutex_.AssumeHeld();
    return !known_[connection].messages.empty() || known_[connection].closed;
  });
  const MutexLock lock(mutex_);
  Connection& it = known_[connection];
  if (it.messages.empty())
    throw std::runtime_error("the connection closed: " + it.closed->ToString());
  Received received = Must(it.codec.Decode(it.messages.front(), *credential_));
  it.messages.pop_front();
  // A parent drops a child that does not answer with a subtree report.
  if (const Message* message = std::get_if<Message>(&received);
      message && std::holds_alternative<JoinReply>(*message)) {
    Send(connection, SubtreeReport{.answers = ~std::uint64_t{0}, .is_complete = true});
  }
  return received;
}

}  // namespace mapperd::test
