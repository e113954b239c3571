#include "mapperd/install/plugin_listener.h"

#include <fcntl.h>
#include <unistd.h>

#include "proto/opensm.pb.h"

namespace mapperd {

PluginListener::PluginListener(Descriptor socket, std::filesystem::path path, Receiver receiver)
    : path_(std::move(path)), receiver_(std::move(receiver)) {
  acceptor_.emplace(loop_, std::move(socket), std::bind_front(&PluginListener::StartReader, this));
}

PluginListener::~PluginListener() {
  unlink(path_.c_str());
  acceptor_.reset();
  for (const Reader& reader : readers_) reader.connection->HangUp();
}

void PluginListener::StartReader(Descriptor socket) {
  readers_.remove_if([](const Reader& reader) {
    return reader.done.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  fcntl(socket.get(), F_SETFL, 0);  // The connection's threads use blocking I/O.
  const auto connection = std::make_shared<opensm::PluginConnection>(std::move(socket));
  const auto read_all = [this, connection] {
    for (opensm::ToDaemon message; connection->Receive(message);) receiver_(connection, &message);
    connection->HangUp();
    receiver_(connection, nullptr);
  };
  readers_.push_back({connection, std::async(std::launch::async, read_all)});
}

}  // namespace mapperd
