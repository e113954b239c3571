// Serves the map files to remote readers: the MapFiles service of proto/files.proto.
#pragma once

#include <map>
#include <memory>

#include "common/base/mutex.h"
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

  // Only one thread at a time may call it. It wakes the readers if the files or `installed` have
  // changed. Other changes, such as a later `confirmed_at`, reach only readers that start later.
  void Publish(const MapFileSet& file_set, const RootMetadata& metadata);

  Streams streams() { return {{kPath, std::bind_front(&MapSource::Open, this)}}; }

 private:
  class Reader;
  struct OpenFile;
  using OpenFiles = std::vector<std::shared_ptr<const OpenFile>>;
  // The description of one map that readers get before its files.
  struct Manifest {
    std::uint64_t version = 0;  // Rises when readers must be told. Zero before the first map.
    std::string root;
    std::vector<layout::File> files;
  };

  absl::StatusOr<std::unique_ptr<Stream>> Open(const std::string& bytes, Stream::Wake wake);
  std::shared_ptr<const Manifest> Latest() const;
  std::shared_ptr<const OpenFile> Find(const layout::FileKind& kind, const Digest& digest) const;

  mutable Mutex mutex_;
  std::shared_ptr<const Manifest> manifest_ ABSL_GUARDED_BY(mutex_) = std::make_shared<Manifest>();
  // The digest, and whether the map is installed.
  std::pair<Digest, bool> announced_ ABSL_GUARDED_BY(mutex_);
  OpenFiles active_ ABSL_GUARDED_BY(mutex_);
  OpenFiles previous_ ABSL_GUARDED_BY(mutex_);
  std::map<const Reader*, Stream::Wake> readers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mapperd
