#include "mapperd/install/plugin_listener.h"

#include <sys/socket.h>
#include <unistd.h>

#include <future>

#include "proto/opensm.pb.h"

namespace mapperd {

PluginListener::PluginListener(Descriptor socket, std::filesystem::path path, Receiver receiver)
    : socket_(std::move(socket)),
      path_(std::move(path)),
      receiver_(std::move(receiver)),
      acceptor_([this](const std::stop_token& stop) { Accept(stop); }) {}

PluginListener::~PluginListener() {
  unlink(path_.c_str());
  acceptor_.request_stop();
  shutdown(socket_.get(), SHUT_RDWR);
}

void PluginListener::Accept(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  std::list<std::pair<Connection, std::future<void>>> readers;
  while (!stop.stop_requested()) {
    Descriptor accepted(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    readers.remove_if(
        [](const auto& reader) { return reader.second.wait_for(0s) == std::future_status::ready; });
    if (!accepted) {
      if (!stop.stop_requested()) std::this_thread::sleep_for(100ms);  // Out of descriptors.
      continue;
    }
    const auto wire = std::make_shared<opensm::Wire>(std::move(accepted));
    readers.emplace_back(wire, std::async(std::launch::async, [this, wire] {
                           for (opensm::ToDaemon message; wire->Receive(message);) {
                             receiver_(wire, &message);
                           }
                           wire->HangUp();
                           receiver_(wire, nullptr);
                         }));
  }
  for (const auto& [wire, reader] : readers) wire->HangUp();
}

}  // namespace mapperd
