#include "mapperd/host/map_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <optional>

#include "mapperd/host/files.h"
#include "mapperd/host/folders.h"
#include "mapperd/host/map_image.h"
#include "mapperd/host/mapped_file.h"

namespace mapperd {
namespace {

std::int64_t Milliseconds(Time time) { return time.time_since_epoch().count(); }

// A root that is missing or unreadable is one of epoch 0.
layout::Root ReadRoot(const std::filesystem::path& path) {
  layout::MappedFile file;
  if (file.Open(path.c_str()) != layout::Opened::kOk) return {};
  return file.Read<layout::Root>(layout::Kind::kRoot, 0).value_or(layout::Root{});
}

bool SameMap(const layout::Root& a, const layout::Root& b) {
  return a.epoch == b.epoch && a.changed_at_ms == b.changed_at_ms &&
         a.hosts_digest == b.hosts_digest && a.tables_digest == b.tables_digest;
}

// Changes when a file is written, replaced or removed.
auto Stamp(const std::filesystem::path& path) {
  struct stat about{};
  stat(path.c_str(), &about);
  return std::tuple(about.st_ino, about.st_size, about.st_ctim.tv_sec, about.st_ctim.tv_nsec);
}

}  // namespace

class MapFileWriter::Folder {
 public:
  explicit Folder(std::filesystem::path path)
      : path_(std::move(path)), root_(ReadRoot(path_ / layout::kRootFile)) {}

  const layout::Root& root() const { return root_; }

  absl::Status Publish(const Map& map, std::optional<Time> confirmed_at, bool installed) {
    const Routes& routes = map.routing.routes;
    if (!std::ranges::equal(routes.switches, map.fabric.switches()) ||
        routes.columns.size() != routes.destinations.size()) {
      return absl::InvalidArgumentError("the map's routes are not aligned with its fabric");
    }
    layout::Root root{.epoch = Raw(map.epoch),
                      .changed_at_ms = Milliseconds(map.changed_at),
                      .confirmed_at_ms = Milliseconds(confirmed_at.value_or(map.changed_at)),
                      .installed = installed};
    absl::Status status = CreateFolder(path_);
    if (status.ok()) status = PutTables(layout::Tables(map));
    if (status.ok()) {
      const layout::Image hosts = layout::HostsImage(map);
      root.hosts_digest = hosts.digest;
      root.tables_digest = tables_digest_;
      status = Put(layout::kHostsPrefix, hosts);
    }
    if (!confirmed_at && SameMap(root, root_)) root = root_;
    if (status.ok()) status = PutRoot(root, map.cluster);
    if (status.ok()) status = Wake();
    // A root that could not be read may be a newer release's, whose files must outlast a failure.
    if (cluster_ || root_.epoch != 0) RemoveUnnamed();
    return status;
  }

  absl::Status Confirm(Time confirmed_at, bool installed) {
    if (!cluster_) return absl::FailedPreconditionError("no map has been published to confirm");
    layout::Root root = root_;
    root.confirmed_at_ms = Milliseconds(confirmed_at);
    root.installed = installed;
    return PutRoot(root, *cluster_);
  }

 private:
  // The name proves nothing about a file that was there already, so its bytes are compared.
  absl::Status Put(std::string_view prefix, const layout::Image& image) const {
    const std::filesystem::path path = path_ / layout::FileName(prefix, image.digest);
    const absl::StatusOr<std::string> present = ReadFile(path, image.bytes.size());
    return present.ok() && *present == image.bytes ? absl::OkStatus()
                                                   : ReplaceFile(path, image.bytes);
  }

  absl::Status PutTables(layout::Tables tables) {
    const auto stamp = [&] {
      return Stamp(path_ / layout::FileName(layout::kTablesPrefix, tables_digest_));
    };
    if (tables_ != tables || stamp() != tables_stamp_) {
      const layout::Image image = layout::TablesImage(tables);
      if (absl::Status put = Put(layout::kTablesPrefix, image); !put.ok()) return put;
      tables_digest_ = image.digest;
      tables_stamp_ = stamp();
    }
    tables_ = std::move(tables);
    return absl::OkStatus();
  }

  absl::Status PutRoot(const layout::Root& root, std::string cluster) {
    absl::Status put =
        ReplaceFile(path_ / layout::kRootFile, layout::RootImage(root, cluster).bytes);
    if (!put.ok()) return put;
    root_ = root;
    cluster_ = std::move(cluster);
    return absl::OkStatus();
  }

  // Closing the last writing end of a pipe hangs up on all its readers, however many, and costs the
  // writer no state. The next pipe is in place first, so a woken watcher finds that one.
  absl::Status Wake() {
    const std::filesystem::path name = path_ / layout::kWakePipe;
    const std::string draft = name.string() + ".new";
    // Watchers that outlived an earlier writer still hold its pipe.
    const Descriptor inherited(open(name.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    const Descriptor old = std::exchange(pipe_, Descriptor());
    unlink(draft.c_str());
    if (mkfifo(draft.c_str(), 0600) != 0) return FileError("create", name);
    Descriptor next(open(draft.c_str(), O_RDWR | O_CLOEXEC));
    if (!next || fchmod(next.get(), 0644) != 0 || rename(draft.c_str(), name.c_str()) != 0) {
      return FileError("create", name);
    }
    pipe_ = std::move(next);
    return absl::OkStatus();
  }

  // A reader that holds a removed file keeps it, and one that misses it reads the root again.
  // Drafts that a killed writer left go too.
  void RemoveUnnamed() const {
    const std::string hosts = layout::FileName(layout::kHostsPrefix, root_.hosts_digest);
    const std::string tables = layout::FileName(layout::kTablesPrefix, root_.tables_digest);
    const std::string root_draft = std::string(layout::kRootFile) + '.';
    std::error_code error;
    for (std::filesystem::directory_iterator file(path_, error), end; !error && file != end;
         file.increment(error)) {
      const std::string name = file->path().filename();
      const bool ours = name.starts_with(layout::kHostsPrefix) ||
                        name.starts_with(layout::kTablesPrefix) || name.starts_with(root_draft);
      if (ours && name != hosts && name != tables) unlink(file->path().c_str());
    }
  }

  const std::filesystem::path path_;
  layout::Root root_;                   // As the folder holds it.
  std::optional<std::string> cluster_;  // Set once this writer has written a root.
  std::optional<layout::Tables> tables_;
  std::uint64_t tables_digest_ = 0;
  decltype(Stamp({})) tables_stamp_;
  Descriptor pipe_;
};

MapFileWriter::MapFileWriter(std::filesystem::path run_dir)
    : folder_(std::make_unique<Folder>(std::move(run_dir))) {}
MapFileWriter::MapFileWriter(MapFileWriter&&) noexcept = default;
MapFileWriter& MapFileWriter::operator=(MapFileWriter&&) noexcept = default;
MapFileWriter::~MapFileWriter() = default;

Epoch MapFileWriter::epoch() const { return Epoch{folder_->root().epoch}; }

absl::Status MapFileWriter::Publish(const Map& map) {
  return folder_->Publish(map, std::nullopt, false);
}

absl::Status MapFileWriter::Publish(const Map& map, Time confirmed_at, bool installed) {
  return folder_->Publish(map, confirmed_at, installed);
}

absl::Status MapFileWriter::Confirm(Time confirmed_at, bool installed) {
  return folder_->Confirm(confirmed_at, installed);
}

}  // namespace mapperd
