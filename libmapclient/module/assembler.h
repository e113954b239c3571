// Puts maps together from the pieces of proto/files.proto. It includes no gRPC.
#pragma once

#include <optional>
#include <vector>

#include "libmapclient/src/module.h"

namespace mapclient {

// For one thread. It trusts nothing in a piece, and takes memory only as the bytes arrive.
class Assembler {
 public:
  static constexpr std::size_t kMostRootBytes = 64 << 10;
  static constexpr std::uint64_t kMostMapBytes = std::uint64_t{2} << 30;

  explicit Assembler(FetchedMap::Files held) : held_(std::move(held)) {}

  // Drops what is unfinished, and returns the request for a new call.
  std::string Restart();

  // `map` is set if the piece completes one. After any error but the first, Restart() is next.
  //   MAPC_ERR_NO_MAP, MAPC_ERR_DAMAGED, MAPC_ERR_VERSION, MAPC_ERR_SYSTEM
  mapc_status Add(std::string_view message, std::shared_ptr<const FetchedMap>& map);

  // Whether the daemon has said all that it has to, so that silence is in order.
  bool is_at_rest() const { return has_heard_ && lacking_.empty(); }

 private:
  struct Piece;
  mapc_status Begin(std::string_view root);
  mapc_status Continue(const Piece& piece);

  FetchedMap::Files held_;
  bool has_heard_ = false;
  std::string root_;
  std::vector<mapperd::layout::File> lacking_;  // Of those that the root lists, in its order.
  std::shared_ptr<char> draft_;                 // Of the first of them.
  std::uint64_t filled_ = 0;
};

}  // namespace mapclient
