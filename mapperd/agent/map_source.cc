#include "mapperd/agent/map_source.h"

#include <fcntl.h>
#include <unistd.h>

#include <mutex>

#include "common/base/files.h"
#include "fmt/core.h"
#include "proto/files.pb.h"

namespace mapperd {
namespace {

// Those that change least go first, so that a reader who has to start over has kept the most.
constexpr std::array kServedKinds = {layout::kTablesFile, layout::kHostsFile, layout::kOverlayFile,
                                     layout::kStatesFile};
constexpr std::size_t kMostRequestBytes = 4 << 10;
constexpr std::size_t kGrainBytes = 256;  // Old and new files are compared in stretches of this.

struct OpenFile {
  layout::File listed;
  Descriptor descriptor;  // Keeps the bytes when the shelf has removed the file.

  absl::StatusOr<std::string> Read(std::uint64_t offset, std::size_t size) const {
    std::string bytes(size, '\0');
    if (std::cmp_equal(pread(descriptor.get(), bytes.data(), size, offset), size)) return bytes;
    return absl::DataLossError(fmt::format("the daemon cannot read {}", layout::FileName(listed)));
  }
};
using OpenFiles = std::vector<std::shared_ptr<const OpenFile>>;

// What readers are told of one map.
struct Notice {
  std::uint64_t serial = 0;  // Grows when readers are to hear of it. Zero before the first map.
  std::string root;
  std::vector<layout::File> files;
};

// How far from `start` the grains of `now` are all equal to those of `old`, or all different.
std::size_t EndOfRun(std::string_view old, std::string_view now, std::size_t start, bool equal) {
  const auto is_equal = [&](std::size_t at) {
    return at < old.size() && old.substr(at, kGrainBytes) == now.substr(at, kGrainBytes);
  };
  while (start < now.size() && is_equal(start) == equal) start += kGrainBytes;
  return std::min(start, now.size());
}

}  // namespace

class MapSource::Impl {
 public:
  void Publish(const MapFileSet& edition, const RootMetadata& label) {
    auto notice = std::make_shared<Notice>();
    OpenFiles files;
    for (const layout::FileKind& kind : kServedKinds) {
      const auto listed = std::ranges::find(edition.files(), kind, &layout::File::kind);
      if (listed == edition.files().end()) continue;
      // Anew each time, since the shelf may have mended it.
      const int opened = open(edition.folder().PathOf(*listed).c_str(), O_RDONLY | O_CLOEXEC);
      files.push_back(std::make_shared<OpenFile>(*listed, Descriptor(opened)));
      notice->files.push_back(*listed);
    }
    notice->root = mapfile::RootImage(mapfile::RootFor::kRemoteReader, label, notice->files);
    const auto shown = std::pair(edition.digest(), label.installed);

    const std::lock_guard lock(mutex_);
    const bool is_news = std::exchange(shown_, shown) != shown;
    if (notice->files != notice_->files && !readers_.empty()) before_ = std::move(active_);
    active_ = std::move(files);
    notice->serial = notice_->serial + (is_news ? 1 : 0);
    notice_ = std::move(notice);
    if (!is_news) return;
    for (const auto& [reader, wake] : readers_) wake();
  }

  absl::StatusOr<std::unique_ptr<Stream>> Open(const std::string& bytes, Stream::Wake wake) {
    v1::FollowRequest request;
    if (bytes.size() > kMostRequestBytes || !request.ParseFromString(bytes)) {
      return absl::InvalidArgumentError("the request is malformed, or longer than 4,096 bytes");
    }
    auto reader = std::make_unique<Reader>(*this, request);
    const std::lock_guard lock(mutex_);
    readers_.emplace(reader.get(), std::move(wake));
    return reader;
  }

 private:
  // It keeps no file open, so a reader that stalls pins none.
  class Reader final : public Stream {
   public:
    Reader(Impl& source, const v1::FollowRequest& request) : source_(source) {
      for (const layout::FileKind& kind : kServedKinds) {
        const auto held = request.held().find(kind.data());
        if (held == request.held().end() || held->second.size() != sizeof(Digest)) continue;
        std::ranges::copy(held->second, held_[kind].begin());
      }
    }
    ~Reader() override { source_.Forget(this); }

    absl::StatusOr<std::optional<std::string>> Next() override {
      if (!notice_) return Begin();
      const auto lacking = std::ranges::find_if(notice_->files, [&](const layout::File& file) {
        return held_[file.kind] != file.digest;
      });
      if (lacking == notice_->files.end()) {
        return source_.Latest()->serial == notice_->serial ? std::nullopt : std::optional(Begin());
      }
      const auto file = source_.Find(lacking->kind, lacking->digest);
      if (!file) return Begin();  // The reader has fallen two maps behind.
      return Continue(*file);
    }

   private:
    std::string Begin() {
      notice_ = source_.Latest();
      offset_ = 0;
      v1::Piece piece;
      piece.set_root(notice_->root);
      piece.set_no_map(notice_->serial == 0);
      return piece.SerializeAsString();
    }

    absl::StatusOr<std::optional<std::string>> Continue(const OpenFile& file) {
      const layout::File& listed = file.listed;
      const auto window = [&](const OpenFile& of) {
        const std::uint64_t left = of.listed.size - std::min(offset_, of.listed.size);
        return of.Read(offset_, std::min(left, kMostDataBytes));
      };
      const absl::StatusOr<std::string> now = window(file);
      if (!now.ok()) return now.status();
      const auto base = source_.Find(listed.kind, held_[listed.kind]);
      const std::string old = base ? window(*base).value_or("") : "";
      const std::size_t kept = EndOfRun(old, *now, 0, true);
      const std::size_t end = EndOfRun(old, *now, kept, false);
      v1::Piece piece;
      piece.set_kind(listed.kind.data());
      piece.set_kept(kept);
      piece.set_data(now->data() + kept, end - kept);
      offset_ += end;
      if (offset_ == listed.size) {
        held_[listed.kind] = listed.digest;
        offset_ = 0;
      }
      return piece.SerializeAsString();
    }

    Impl& source_;
    std::map<layout::FileKind, Digest> held_;
    std::shared_ptr<const Notice> notice_;  // The last that it was sent.
    std::uint64_t offset_ = 0;              // In the first file that it lacks.
  };

  std::shared_ptr<const Notice> Latest() const {
    const std::lock_guard lock(mutex_);
    return notice_;
  }

  std::shared_ptr<const OpenFile> Find(const layout::FileKind& kind, const Digest& digest) const {
    const std::lock_guard lock(mutex_);
    for (const OpenFiles* files : {&active_, &before_}) {
      for (const auto& file : *files) {
        if (file->listed.kind == kind && file->listed.digest == digest) return file;
      }
    }
    return nullptr;
  }

  void Forget(const Reader* reader) {
    const std::lock_guard lock(mutex_);
    readers_.erase(reader);
    if (readers_.empty()) before_.clear();
  }

  mutable std::mutex mutex_;
  std::shared_ptr<const Notice> notice_ = std::make_shared<Notice>();
  std::pair<Digest, bool> shown_;  // The edition, and whether it is installed.
  OpenFiles active_;
  OpenFiles before_;
  std::map<const Reader*, Stream::Wake> readers_;
};

MapSource::MapSource() : impl_(std::make_unique<Impl>()) {}
MapSource::~MapSource() = default;

void MapSource::Publish(const MapFileSet& edition, const RootMetadata& label) {
  impl_->Publish(edition, label);
}

Streams MapSource::streams() { return {{kPath, std::bind_front(&Impl::Open, impl_.get())}}; }

}  // namespace mapperd
