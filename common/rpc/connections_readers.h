// The calls on the TCP port that only read. They have places of their own, and the user of
// Connections never hears of them.
#pragma once

#include "common/rpc/stream.h"
#include "common/rpc/tcp_acceptor.h"
#include "common/trust/credential.h"

namespace mapperd::links {

struct Accepted;

// For the thread of the links' queue. Each reader has one message on its way at most, so the
// tree's messages wait behind no more than that.
class Readers {
 public:
  using Post = std::function<void(std::function<void()>)>;  // To that thread, from any.

  // Nothing that was posted or started may run once this is gone.
  Readers(Streams streams, const Keyring& keyring, Gate& gate, Post post)
      : streams_(std::move(streams)), keyring_(keyring), gate_(gate), post_(std::move(post)) {}

  bool Serves(const std::string& path) const { return streams_.contains(path); }
  std::size_t size() const { return readers_.size(); }

  // Takes a call to a path that it serves, whose caller has been judged and welcomed.
  void Add(const std::shared_ptr<Accepted>& call);

 private:
  struct Reader {
    std::shared_ptr<Accepted> call;
    std::unique_ptr<Stream> stream;  // Null until the request has come.
  };
  using CallPtr = std::shared_ptr<Accepted>;

  void Read(const CallPtr& call);
  absl::Status Begin(Reader& reader, const std::string& request);
  void Write(ConnectionId id);
  void End(const CallPtr& call, const absl::Status& why);

  const Streams streams_;
  const Keyring& keyring_;
  Gate& gate_;
  const Post post_;
  std::map<ConnectionId, Reader> readers_;
};

}  // namespace mapperd::links
