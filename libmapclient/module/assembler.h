// Assembles maps from the Piece messages of proto/files.proto. It does not depend on gRPC.
#pragma once

#include <optional>
#include <vector>

#include "libmapclient/src/module.h"

namespace mapclient {

// Use it from one thread. Pieces are untrusted, and memory is used only as their bytes arrive.
class Assembler {
 public:
  static constexpr std::size_t kMaxRootBytes = 64 << 10;
  static constexpr std::uint64_t kMaxMapBytes = std::uint64_t{2} << 30;

  explicit Assembler(FetchedMap::Files held) : held_(std::move(held)) {}

  // Drops any partly received file, and returns the serialized request for a new call.
  std::string Restart();

  // Adds one serialized Piece, and sets `map` if that completes a map. After any error other than
  // MAPC_ERR_NO_MAP, the caller must call Restart().
  //   MAPC_ERR_NO_MAP   the daemon has no map yet
  //   MAPC_ERR_DAMAGED  the piece is malformed or unexpected, or a file has the wrong digest
  //   MAPC_ERR_VERSION  the map has a newer major version
  //   MAPC_ERR_SYSTEM   memory ran out
  mapc_status Add(std::string_view message, std::shared_ptr<const FetchedMap>& map);

  // True if the daemon has answered and no map is partly received, so that it may now stay silent.
  bool is_idle() const { return has_reply_ && missing_.empty(); }

 private:
  struct Piece;
  mapc_status Begin(std::string_view root);
  mapc_status Continue(const Piece& piece);

  FetchedMap::Files held_;
  bool has_reply_ = false;
  std::string root_;
  std::vector<mapperd::layout::File> missing_;  // The files still to come, in the root's order.
  std::shared_ptr<char> partial_;               // The bytes so far of the first missing file.
  std::uint64_t filled_ = 0;
};

}  // namespace mapclient
