// One end of some links, which keeps what it hears.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <stdexcept>

#include "common/base/clock.h"
#include "common/rpc/connections.h"
#include "tools/sim/credentials.h"
#include "tools/sim/process.h"

namespace mapperd::test {

template <typename T>
class Heard {
 public:
  void Add(ConnectionId link, T value) {
    const std::lock_guard lock(mutex_);
    items_.emplace_back(link, std::move(value));
    added_.notify_all();
  }

  // Waits for the oldest. Throws if none comes.
  std::pair<ConnectionId, T> Next() {
    std::unique_lock lock(mutex_);
    if (!added_.wait_for(lock, kDeadline, [&] { return !items_.empty(); })) {
      throw std::runtime_error("heard nothing");
    }
    auto first = std::move(items_.front());
    items_.pop_front();
    return first;
  }

  bool empty() {
    const std::lock_guard lock(mutex_);
    return items_.empty();
  }

 private:
  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<std::pair<ConnectionId, T>> items_;
};

struct LinkedNode {
  explicit LinkedNode(const std::filesystem::path& credential,
                      const std::string& listen = "127.0.0.1:0")
      : LinkedNode(OpenKeyring(credential), listen) {}
  LinkedNode(std::unique_ptr<Keyring> own, const std::string& listen) : keyring(std::move(own)) {
    Connections::Listeners listeners = {
        .on_open = [this](ConnectionId link,
                          Connections::Peer peer) { opened.Add(link, std::move(peer)); },
        .on_message = [this](ConnectionId link,
                             std::string text) { messages.Add(link, std::move(text)); },
        .on_close = [this](ConnectionId link,
                           absl::Status why) { closed.Add(link, std::move(why)); },
        .now = [this] { return trusts_clock ? std::optional(WallTime()) : std::nullopt; },
        .on_refusal =
            [this](const std::string& host, const absl::Status& why) {
              refusals.Add({}, host + ' ' + why.ToString());
            }};
    links = Connections::Start(listen, *keyring, std::move(listeners)).value();
  }

  std::string address() const { return "127.0.0.1:" + std::to_string(links->port()); }

  void Send(ConnectionId link, std::string message) const {
    links->Send(link, std::make_shared<const std::string>(std::move(message)));
  }

  struct Ends {
    ConnectionId dialer;
    ConnectionId listener;
  };
  Ends LinkTo(LinkedNode& listener) {
    links->Dial(listener.address());
    return {opened.Next().first, listener.opened.Next().first};
  }

  // Why a new link to `listener` ends.
  std::string FailToLinkTo(const LinkedNode& listener) {
    Send(links->Dial(listener.address()), "secret");
    return closed.Next().second.ToString();
  }

  std::atomic<bool> trusts_clock = true;
  Heard<Connections::Peer> opened;
  Heard<std::string> messages;
  Heard<absl::Status> closed;
  Heard<std::string> refusals;
  std::unique_ptr<Keyring> keyring;
  std::unique_ptr<Connections> links;
};

}  // namespace mapperd::test
