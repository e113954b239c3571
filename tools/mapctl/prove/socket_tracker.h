// Adds up what a job's TCP sockets on one host have sent, from the observations that it is given.
// Pure.
#pragma once

#include <array>
#include <chrono>
#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "tools/mapctl/prove/evidence.h"

namespace mapperd::prove {

enum class Cookie : std::uint64_t {};  // Names a socket until the host reboots.
enum class Inode : std::uint64_t {};   // Names a socket while a process holds it.

// What decides a socket's route. IPv4 addresses are in their IPv6 form, ::ffff:A.B.C.D.
struct Flow {
  std::array<std::uint8_t, 16> from{};
  std::array<std::uint8_t, 16> to{};
  std::uint32_t bound_interface = 0;
  friend auto operator<=>(const Flow&, const Flow&) = default;
};

struct Socket {
  Cookie cookie{};
  Inode inode{};
  std::uint32_t user = 0;
  Flow flow;
  std::uint64_t sent = 0;            // Payload since it was opened, retransmissions left out.
  std::chrono::milliseconds idle{};  // The time since it last sent payload.
};

class SocketTracker {
 public:
  // The preloaded library has reported that the job opened this socket.
  void Announce(Cookie cookie);
  // The job holds `socket`, which it has opened during the watch.
  void Find(const Socket& socket);
  // The job held `socket` when the watch began. `age` is that of its oldest holder in the job.
  void Inherit(const Socket& socket, std::chrono::milliseconds age, bool is_shared);
  // Records the latest count of any socket on the host. Sockets that are not the job's are ignored.
  void Update(const Socket& socket, bool is_closed);

  bool HasOpen() const;
  // Marks the counts of all open sockets as out of date, until their next Update().
  void MarkOpenStale();
  // Whether a socket's count is still out of date: the socket may have gone with its last count
  // unknown.
  bool HasLost() const;
  bool HasUnannounced() const;

  // Adds the bytes to `evidence`. `network` returns nothing for a flow that stays on the host.
  void Report(const std::function<std::optional<Network>(const Flow&)>& network,
              Evidence& evidence) const;

 private:
  struct Entry {
    Flow flow;
    std::uint64_t foreign = 0;  // Bytes sent before the job began.
    std::uint64_t before = 0;   // Bytes sent before the watch began.
    std::uint64_t sent = 0;     // Bytes sent, as last observed.
    bool is_expected = false;   // Announced or inherited.
    bool is_shared = false;
    bool is_closed = false;
    bool is_current = false;
  };

  std::map<Cookie, Entry> entries_;
};

}  // namespace mapperd::prove
