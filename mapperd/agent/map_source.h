// Serves the files that look-ups read, as proto/files.proto says.
#pragma once

#include <memory>

#include "common/mapfile/map_file_store.h"
#include "common/rpc/stream.h"

namespace mapperd {

// Any thread may call it, and it must outlive its streams. It has no thread, and holds descriptors
// in place of bytes: those of the active edition and, while it has readers, of the one before.
class MapSource {
 public:
  static constexpr char kPath[] = "/mapperd.v1.MapFiles/Follow";
  static constexpr std::size_t kMostDataBytes = 64 << 10;  // In one piece.

  MapSource();
  ~MapSource();

  // For one thread at a time. A mere confirmation wakes nobody, and reaches those who start later.
  void Publish(const MapFileSet& edition, const RootMetadata& label);

  Streams streams();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace mapperd
