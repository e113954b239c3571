// Accepts the connections of OpenSM plug-ins, and reads their messages.
#pragma once

#include <filesystem>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <optional>

#include "common/base/listener.h"
#include "mapperd/opensm/protocol/plugin_connection.h"

namespace mapperd {
namespace opensm {
class ToDaemon;
}

// Each connection has a reader thread, since a message may hold every LFT of the fabric.
class PluginListener {
 public:
  using Connection = std::shared_ptr<opensm::PluginConnection>;
  // Called on the connection's reader thread with each message, and with null when the connection
  // has ended. It may block.
  using Receiver = std::function<void(const Connection&, const opensm::ToDaemon*)>;

  // `socket` is listening at `path`.
  PluginListener(Descriptor socket, std::filesystem::path path, Receiver receiver);
  ~PluginListener();  // Removes `path`, closes every connection, and waits for the readers.

 private:
  struct Reader {
    Connection connection;
    std::future<void> done;
  };

  void StartReader(Descriptor socket);

  const std::filesystem::path path_;
  const Receiver receiver_;
  std::list<Reader> readers_;
  EventLoop loop_;
  std::optional<Acceptor> acceptor_;
};

}  // namespace mapperd
