// A Connections that records its callbacks, for a test to wait on.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <iostream>
#include <stdexcept>

#include "common/base/clock.h"
#include "common/base/mutex.h"
#include "common/rpc/connections.h"
#include "tools/sim/credentials.h"
#include "tools/sim/process.h"

namespace mapperd::test {

template <typename T>
class EventQueue {
 public:
  void Add(ConnectionId connection, T value) {
    const MutexLock lock(mutex_);
    items_.emplace_back(connection, std::move(value));
    added_.notify_all();
  }

  // Waits for the oldest. Throws if none comes.
  std::pair<ConnectionId, T> Next() {
    const MutexLock lock(mutex_);
    if (!added_.wait_for(mutex_, kDeadline, [&] {
          mutex_.AssumeHeld();
          return !items_.empty();
        })) {
      throw std::runtime_error("no event came");
    }
    auto first = std::move(items_.front());
    items_.pop_front();
    return first;
  }

  bool empty() {
    const MutexLock lock(mutex_);
    return items_.empty();
  }

 private:
  Mutex mutex_;
  std::condition_variable_any added_;
  std::deque<std::pair<ConnectionId, T>> items_ ABSL_GUARDED_BY(mutex_);
};

struct ConnectedNode {
  explicit ConnectedNode(const std::filesystem::path& credential,
                         const std::string& listen = "127.0.0.1:0")
      : ConnectedNode(OpenKeyring(credential), listen) {}
  ConnectedNode(std::unique_ptr<Keyring> own, const std::string& listen) : keyring(std::move(own)) {
    Connections::Listeners listeners = {
        .on_open = [this](ConnectionId connection,
                          Connections::Peer peer) { opened.Add(connection, std::move(peer)); },
        .on_message = [this](ConnectionId connection,
                             std::string text) { messages.Add(connection, std::move(text)); },
        .on_close = [this](ConnectionId connection,
                           absl::Status why) { closed.Add(connection, std::move(why)); },
        .now = [this] { return trusts_clock ? std::optional(WallTime()) : std::nullopt; },
        .on_refusal =
            [this](const std::string& host, const absl::Status& why) {
              refusals.Add({}, host + ' ' + why.ToString());
            }};
    connections = Connections::Start(listen, *keyring, std::move(listeners)).value();
  }

  // An event that never came is usually explained by a connection that has ended instead.
  ~ConnectedNode() {
    while (::testing::Test::HasFailure() && !closed.empty()) {
      std::cerr << "a connection ended: " << closed.Next().second << '\n';
    }
  }

  std::string address() const { return "127.0.0.1:" + std::to_string(connections->port()); }

  void Send(ConnectionId connection, std::string message) const {
    connections->Send(connection, std::make_shared<const std::string>(std::move(message)));
  }

  struct Ends {
    ConnectionId dialer;
    ConnectionId listener;
  };
  Ends ConnectTo(ConnectedNode& listener) {
    connections->Dial(listener.address());
    return {opened.Next().first, listener.opened.Next().first};
  }

  // Why a new connection to `listener` ends.
  std::string FailToConnectTo(const ConnectedNode& listener) {
    Send(connections->Dial(listener.address()), "secret");
    return closed.Next().second.ToString();
  }

  std::atomic<bool> trusts_clock = true;
  EventQueue<Connections::Peer> opened;
  EventQueue<std::string> messages;
  EventQueue<absl::Status> closed;
  EventQueue<std::string> refusals;
  std::unique_ptr<Keyring> keyring;
  std::unique_ptr<Connections> connections;
};

}  // namespace mapperd::test
