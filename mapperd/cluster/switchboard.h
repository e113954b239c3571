// Links that carry the tree's messages, with their events on the node's own thread.
#pragma once

#include <map>
#include <mutex>

#include "mapperd/cluster/links.h"
#include "mapperd/cluster/wire.h"

namespace mapperd {

// For the thread that runs what is posted. A link that sends anything malformed or forged is
// closed.
class Switchboard {
 public:
  using Post = std::function<void(std::function<void()>)>;
  // None is called for a link after its Close.
  struct Listeners {
    std::function<void(LinkId, const Links::Peer&)> on_accepted;
    std::function<void(LinkId, Received)> on_received;
    std::function<void(LinkId, const std::string& why)> on_closed;
    std::function<std::optional<Time>()> now;  // As for Links, like the next two.
    Streams streams;
    Links::Foreign* foreign = nullptr;
  };

  // What has been posted must not run once the result is gone.
  static absl::StatusOr<std::unique_ptr<Switchboard>> Start(const std::string& address,
                                                            const Keyring& keyring, Post post,
                                                            Listeners listeners);

  std::uint16_t port() const { return links_->port(); }
  LinkId Dial(const std::string& address);
  void Send(LinkId link, const Message& message);
  void Send(LinkId link, std::string bytes);
  void Close(LinkId link);

 private:
  Switchboard(const Keyring& keyring, Post post, Listeners listeners)
      : keyring_(keyring), post_(std::move(post)), listeners_(std::move(listeners)) {}

  void Queue(LinkId link, std::string bytes);
  void LogRefusal(const std::string& host, const absl::Status& why);
  void Receive(LinkId link, const std::string& bytes);
  void Fail(LinkId link, const std::string& why);

  const Keyring& keyring_;
  const Post post_;
  const Listeners listeners_;
  std::map<LinkId, Wire> wires_;
  std::mutex queued_mutex_;
  std::map<LinkId, std::size_t> queued_bytes_;  // Posted, and not yet read.
  Instant next_log_;                            // The links' thread has it.
  std::unique_ptr<Links> links_;
};

}  // namespace mapperd
