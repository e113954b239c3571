// Serves the map files to remote readers: the MapFiles service of proto/files.proto.
#pragma once

#include <memory>

#include "common/mapfile/map_file_store.h"
#include "common/rpc/stream.h"

namespace mapperd {

// Any thread may call it, and it must outlive its streams. It has no thread, and keeps descriptors
// rather than bytes: those of the active map's files and, while it has readers, those of the
// previous map's files.
class MapSource {
 public:
  static constexpr char kPath[] = "/mapperd.v1.MapFiles/Follow";
  static constexpr std::size_t kMaxDataBytes = 64 << 10;  // In one piece.

  MapSource();
  ~MapSource();

  // Only one thread at a time may call it. It wakes the readers if the files or `installed` have
  // changed. Other changes, such as a later `confirmed_at`, reach only readers that start later.
  void Publish(const MapFileSet& file_set, const RootMetadata& metadata);

  Streams streams();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace mapperd
