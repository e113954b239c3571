// The state of one gRPC call on the TCP port. Only for the files that implement Connections.
#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <deque>

#include "common/rpc/connections.h"
#include "common/rpc/tcp_acceptor.h"
#include "common/trust/credential.h"

namespace mapperd::links {

inline constexpr char kWelcomeHeader[] = "mapperd-welcome";

using Message = std::shared_ptr<const std::string>;

inline grpc::ByteBuffer Lend(const Message& message) {
  const grpc::Slice slice(
      const_cast<char*>(message->data()), message->size(),
      [](void* loan) { delete static_cast<Message*>(loan); }, new Message(message));
  return {&slice, 1};
}

inline std::string Take(grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  std::string bytes;
  bytes.reserve(buffer.Length());
  if (buffer.Dump(&slices).ok()) {
    for (const grpc::Slice& slice : slices) {
      bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    }
  }
  buffer.Clear();
  return bytes;
}

inline grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

// What to do when an operation ends. It keeps the operation's link alive until then.
using Sequel = std::function<void(bool ok)>;
inline void* Then(Sequel sequel) { return new Sequel(std::move(sequel)); }

struct Link {
  Link(ConnectionId link_id, bool dialed_us) : id(link_id), accepted(dialed_us) {}

  absl::Status Judge(const Keyring& keyring, std::optional<Time> now) {
    judged_by = keyring.current();
    peer = foreign ? foreign->Judge(certificate, now) : judged_by->CheckPeer(certificate, now);
    return peer.status();
  }

  // Judges again if our credential has changed. Dates are left out, so that the passing of a day
  // cuts no link.
  bool IsTrustedBy(const Keyring& keyring) {
    if (judged_by != keyring.current() && peer.ok()) Judge(keyring, {}).IgnoreError();
    return peer.ok();
  }

  const ConnectionId id;
  const bool accepted;
  Connections::Foreign* foreign = nullptr;  // Set on a link with another cluster.

  // Who the peer is. For a link that we dial, gRPC may set these on another thread, before it
  // sends the call's headers.
  std::string certificate;
  std::shared_ptr<const Credential> judged_by;
  absl::StatusOr<Identity> peer;

  bool is_open = false;
  bool is_over = false;  // For our user, who hears no more of it. The call may still be ending.
  bool may_write = false;
  std::deque<Message> outbox;
  std::size_t outbox_bytes = 0;
  grpc::ByteBuffer inbox;
};

struct Accepted : Link {
  explicit Accepted(ConnectionId link_id) : Link(link_id, true) {}

  grpc::GenericServerContext context;
  std::unique_ptr<grpc::GenericServerAsyncReaderWriter> stream =
      std::make_unique<grpc::GenericServerAsyncReaderWriter>(&context);
  Gate::Ticket ticket{};
  grpc::Status farewell;
};

}  // namespace mapperd::links
