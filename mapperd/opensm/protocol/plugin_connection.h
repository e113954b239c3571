// The connection between the daemon and the plug-in. proto/opensm.proto has its messages.
#pragma once

#include <filesystem>

#include "common/base/files.h"
#include "common/base/task_queue.h"
#include "core/fabric/routes.h"
#include "google/protobuf/message_lite.h"
#include "mapperd/opensm/protocol/address.h"

namespace mapperd::opensm {

class Addresses;
class Ports;
class RoutesPatch;

inline constexpr std::uint32_t kProtocol = 1;

// Carries length-prefixed messages over a unix socket. Sending has its own thread, because neither
// the daemon nor OpenSM may hang when the other process is stopped.
class PluginConnection {
 public:
  explicit PluginConnection(Descriptor socket) : socket_(std::move(socket)) {}
  ~PluginConnection() { HangUp(); }

  // Never blocks; any thread may call it. Closes the connection if kMaxQueued messages wait.
  void Send(const google::protobuf::MessageLite& message);
  // Blocks until a message arrives. Returns false once the connection has ended. Only one thread
  // may call it.
  bool Receive(google::protobuf::MessageLite& message);
  // Ends the connection, and wakes Receive. Any thread may call it.
  void HangUp();

 private:
  static constexpr std::size_t kMaxQueued = 1000;

  const Descriptor socket_;
  TaskQueue sender_{kMaxQueued};
};

// Returns an empty descriptor if no daemon listens at `path`.
Descriptor Connect(const std::filesystem::path& path);
// Replaces what is at `path` by a socket that only this user and root can reach.
absl::StatusOr<Descriptor> Listen(const std::filesystem::path& path);

void MakePatch(const Routes& from, const Routes& to, RoutesPatch& patch);
// Returns nothing if `patch` is malformed, or was made for routes of another shape.
std::optional<Routes> ApplyPatch(const Routes& from, const RoutesPatch& patch);

void Pack(std::span<const Address> addresses, Addresses& message);
std::vector<Address> Unpack(const Addresses& message);
void Pack(std::span<const PortId> ports, Ports& message);
std::vector<PortId> Unpack(const Ports& message);

}  // namespace mapperd::opensm
