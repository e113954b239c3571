// The connection between the daemon and the plug-in. proto/opensm.proto has its messages.
#pragma once

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <mutex>
#include <string>
#include <thread>

#include "common/base/files.h"
#include "core/fabric/routes.h"
#include "google/protobuf/message_lite.h"
#include "mapperd/opensm/protocol/address.h"

namespace mapperd::opensm {

class Addresses;
class RoutesPatch;

inline constexpr std::uint32_t kProtocol = 1;

// Neither side may hang because the other is stopped, so sending has a thread of its own.
class Wire {
 public:
  explicit Wire(Descriptor socket);
  ~Wire();

  // Never blocks; any thread may call it. A peer that falls too far behind is hung up on.
  void Send(const google::protobuf::MessageLite& message);
  // Blocks. False once the connection has ended. For one thread.
  bool Receive(google::protobuf::MessageLite& message);
  // Ends the connection, and wakes Receive. Any thread may call it.
  void HangUp();

 private:
  void SendQueued(const std::stop_token& stop);

  const Descriptor socket_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<std::string> outbox_;
  std::jthread sender_;
};

// No descriptor if nobody listens there.
Descriptor Connect(const std::filesystem::path& path);
// Replaces what is at `path` by a socket that only this user and root can reach.
absl::StatusOr<Descriptor> Listen(const std::filesystem::path& path);

void MakePatch(const Routes& from, const Routes& to, RoutesPatch& patch);
// Nothing if the patch does not fit.
std::optional<Routes> ApplyPatch(const Routes& from, const RoutesPatch& patch);

void Pack(std::span<const Address> addresses, Addresses& message);
std::vector<Address> Unpack(const Addresses& message);

}  // namespace mapperd::opensm
