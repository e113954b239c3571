#include "mapperd/agent/map_source.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/files.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "proto/files.pb.h"

namespace mapperd {
namespace {

// The files that change least are sent first, so that a reader who must start over keeps the most.
constexpr std::array kServedKinds = {layout::kTablesFile, layout::kHostsFile, layout::kOverlayFile,
                                     layout::kStatesFile};
constexpr std::size_t kMaxRequestBytes = 4 << 10;
constexpr std::size_t kBlockBytes = 256;  // The unit in which old and new files are compared.

// Returns the end of the run of blocks from `start` that are all equal in `old` and `now`, or, if
// `equal` is false, all different.
std::size_t EndOfRun(std::string_view old, std::string_view now, std::size_t start, bool equal) {
  const auto is_equal = [&](std::size_t at) {
    return at < old.size() && old.substr(at, kBlockBytes) == now.substr(at, kBlockBytes);
  };
  while (start < now.size() && is_equal(start) == equal) start += kBlockBytes;
  return std::min(start, now.size());
}

}  // namespace

struct MapSource::OpenFile {
  layout::File listed;
  Descriptor descriptor;  // Keeps the bytes readable after the store has removed the file.

  absl::StatusOr<std::string> Read(std::uint64_t offset, std::size_t size) const {
    std::string bytes(size, '\0');
    if (std::cmp_equal(pread(descriptor.get(), bytes.data(), size, offset), size)) return bytes;
    return absl::DataLossError(fmt::format("the daemon cannot read {}", layout::FileName(listed)));
  }
};

// Holds no file open, so a stalled reader keeps no old file on the disk.
class MapSource::Reader final : public Stream {
 public:
  Reader(MapSource& source, const v1::FollowRequest& request) : source_(source) {
    for (const layout::FileKind& kind : kServedKinds) {
      const auto held = request.held().find(kind.data());
      if (held == request.held().end() || held->second.size() != sizeof(Digest)) continue;
      std::ranges::copy(held->second, held_[kind].begin());
    }
  }
  ~Reader() override {
    const MutexLock lock(source_.mutex_);
    source_.readers_.erase(this);
    if (source_.readers_.empty()) source_.previous_.clear();
  }

  absl::StatusOr<SharedBytes> Next() override {
    if (!manifest_) return StartLatestMap();
    const auto lacking = std::ranges::find_if(manifest_->files, [&](const layout::File& file) {
      return held_[file.kind] != file.digest;
    });
    if (lacking == manifest_->files.end()) {
      return source_.Latest()->version == manifest_->version ? nullptr : StartLatestMap();
    }
    const auto file = source_.Find(lacking->kind, lacking->digest);
    if (!file) return StartLatestMap();  // The reader has fallen two maps behind.
    return NextPieceOf(*file);
  }

 private:
  SharedBytes StartLatestMap() {
    manifest_ = source_.Latest();
    offset_ = 0;
    v1::Piece piece;
    piece.set_root(manifest_->root);
    piece.set_no_map(manifest_->version == 0);
    return std::make_shared<const std::string>(piece.SerializeAsString());
  }

  absl::StatusOr<SharedBytes> NextPieceOf(const OpenFile& file) {
    const layout::File& listed = file.listed;
    const auto window = [&](const OpenFile& of) {
      const std::uint64_t left = of.listed.size - std::min(offset_, of.listed.size);
      return of.Read(offset_, std::min(left, kMaxDataBytes));
    };
    ASSIGN_OR_RETURN(const std::string now, window(file));
    const auto base = source_.Find(listed.kind, held_[listed.kind]);
    const std::string old = base ? window(*base).value_or("") : "";
    const std::size_t kept = EndOfRun(old, now, 0, true);
    const std::size_t end = EndOfRun(old, now, kept, false);
    v1::Piece piece;
    piece.set_kind(listed.kind.data());
    piece.set_kept(kept);
    piece.set_data(now.data() + kept, end - kept);
    offset_ += end;
    if (offset_ == listed.size) {
      held_[listed.kind] = listed.digest;
      offset_ = 0;
    }
    return std::make_shared<const std::string>(piece.SerializeAsString());
  }

  MapSource& source_;
  std::map<layout::FileKind, Digest> held_;
  std::shared_ptr<const Manifest> manifest_;  // The last manifest that the reader was sent.
  std::uint64_t offset_ = 0;                  // In the first file that the reader lacks.
};

void MapSource::Publish(const MapFileSet& file_set, const RootMetadata& metadata) {
  auto manifest = std::make_shared<Manifest>();
  OpenFiles files;
  for (const layout::FileKind& kind : kServedKinds) {
    const auto listed = std::ranges::find(file_set.files(), kind, &layout::File::kind);
    if (listed == file_set.files().end()) continue;
    // Opened again each time, since the store may have repaired the file.
    const int opened = open(file_set.folder().PathOf(*listed).c_str(), O_RDONLY | O_CLOEXEC);
    files.push_back(std::make_shared<OpenFile>(*listed, Descriptor(opened)));
    manifest->files.push_back(*listed);
  }
  manifest->root = mapfile::RootImage(mapfile::RootFor::kRemoteReader, metadata, manifest->files);
  const auto state = std::pair(file_set.digest(), metadata.installed);

  const MutexLock lock(mutex_);
  const bool has_changed = std::exchange(announced_, state) != state;
  if (manifest->files != manifest_->files && !readers_.empty()) previous_ = std::move(active_);
  active_ = std::move(files);
  manifest->version = manifest_->version + (has_changed ? 1 : 0);
  manifest_ = std::move(manifest);
  if (!has_changed) return;
  for (const auto& [reader, wake] : readers_) wake();
}

absl::StatusOr<std::unique_ptr<Stream>> MapSource::Open(const std::string& bytes,
                                                        Stream::Wake wake) {
  v1::FollowRequest request;
  if (bytes.size() > kMaxRequestBytes || !request.ParseFromString(bytes)) {
    return absl::InvalidArgumentError("the request is malformed, or longer than 4,096 bytes");
  }
  auto reader = std::make_unique<Reader>(*this, request);
  const MutexLock lock(mutex_);
  readers_.emplace(reader.get(), std::move(wake));
  return reader;
}

std::shared_ptr<const MapSource::Manifest> MapSource::Latest() const {
  const MutexLock lock(mutex_);
  return manifest_;
}

std::shared_ptr<const MapSource::OpenFile> MapSource::Find(const layout::FileKind& kind,
                                                           const Digest& digest) const {
  const MutexLock lock(mutex_);
  for (const OpenFiles* files : {&active_, &previous_}) {
    for (const auto& file : *files) {
      if (file->listed.kind == kind && file->listed.digest == digest) return file;
    }
  }
  return nullptr;
}

}  // namespace mapperd
