// Keeps account of a job's TCP sockets on one host, from whatever is learnt of them. Pure.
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
  std::chrono::milliseconds idle{};  // Since it last sent any.
};

class Ledger {
 public:
  // The job has said that it opened this socket.
  void Announce(Cookie cookie);
  // The job holds `socket`, which it has opened during the watch.
  void Find(const Socket& socket);
  // The job held `socket` when the watch began. `age` is that of its oldest holder in the job.
  void Inherit(const Socket& socket, std::chrono::milliseconds age, bool is_shared);
  // News of any socket on the host. Those that are not the job's are ignored.
  void Update(const Socket& socket, bool is_closed);

  bool HasOpen() const;
  // Whether a socket has gone with its last count unknown: it is not closed, nor has there been
  // news of it since Doubt().
  void Doubt();
  bool HasLost() const;
  bool HasUnannounced() const;

  // Adds the bytes to `evidence`. `network` gives nothing for a flow that stays on the host.
  void Report(const std::function<std::optional<Network>(const Flow&)>& network,
              Evidence& evidence) const;

 private:
  struct Entry {
    Flow flow;
    std::uint64_t foreign = 0;  // What it had sent before the job began,
    std::uint64_t before = 0;   // before the watch began,
    std::uint64_t sent = 0;     // and at the latest news.
    bool is_expected = false;   // Announced or inherited.
    bool is_shared = false;
    bool is_closed = false;
    bool is_current = false;
  };

  std::map<Cookie, Entry> entries_;
};

}  // namespace mapperd::prove
