// Accepts the connections of OpenSM plug-ins, and reads their messages.
#pragma once

#include <filesystem>
#include <functional>
#include <list>
#include <memory>
#include <thread>

#include "mapperd/opensm/protocol/wire.h"

namespace mapperd {
namespace opensm {
class ToDaemon;
}

class PluginListener {
 public:
  using Connection = std::shared_ptr<opensm::Wire>;
  // Called on the connection's own thread with each message, and last with null.
  using Receiver = std::function<void(const Connection&, const opensm::ToDaemon*)>;

  // `socket` is listening at `path`, which is removed at the end.
  PluginListener(Descriptor socket, std::filesystem::path path, Receiver receiver);
  ~PluginListener();

 private:
  void Accept(const std::stop_token& stop);

  const Descriptor socket_;
  const std::filesystem::path path_;
  const Receiver receiver_;
  std::jthread acceptor_;
};

}  // namespace mapperd
