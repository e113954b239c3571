// The connection between the plug-in and the daemon. Messages arrive in order, a little later. What
// was sent before a close still arrives.
#pragma once

#include "proto/opensm.pb.h"
#include "tests/unit/storm/world.h"

namespace mapperd::storm {

template <typename Message>
class Pipe {
 public:
  explicit Pipe(World& world) : world_(world) {}

  // Each of these must be safe to call after its receiver has died.
  void Receive(std::function<void(const Message&)> on_message, std::function<void()> on_closed) {
    on_message_ = std::move(on_message);
    on_closed_ = std::move(on_closed);
  }
  void Send(const Message& message) {
    if (!is_closed_) Deliver([receive = on_message_, message] { receive(message); });
  }
  void Close() {
    if (!std::exchange(is_closed_, true)) Deliver(on_closed_);
  }

 private:
  void Deliver(std::function<void()> act) {
    last_arrival_ = std::max(last_arrival_, world_.now() + world_.Between(50us, 2ms));
    world_.At(last_arrival_, std::move(act));
  }

  World& world_;
  std::function<void(const Message&)> on_message_;
  std::function<void()> on_closed_;
  Instant last_arrival_;
  bool is_closed_ = false;
};

struct Socket {
  explicit Socket(World& world) : to_daemon(world), to_plugin(world) {}
  void Close() {
    to_daemon.Close();
    to_plugin.Close();
  }

  Pipe<opensm::ToDaemon> to_daemon;
  Pipe<opensm::ToPlugin> to_plugin;
};

}  // namespace mapperd::storm
