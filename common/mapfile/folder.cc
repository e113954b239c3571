#include "common/mapfile/folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "common/base/files.h"
#include "common/mapfile/image_builder.h"
#include "common/mapfile/reader/mapped_file.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd::mapfile {
namespace {

using layout::Kind;

constexpr char kTemporaryFile[] = "map.draft";

// A file whose digest was verified gets this stamp as the nanoseconds of its modification time. Any
// write changes that time, so a stat() can stand in for the digest, even after a restart.
long StampOf(const layout::File& file) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, file.digest.data(), sizeof(bits));
  return 1 + bits % 999'999'999;
}

void SetStamp(const Descriptor& file, long stamp) {
  struct stat info{};
  if (fstat(file.get(), &info) != 0 || info.st_mtim.tv_nsec == stamp) return;
  const std::array<timespec, 2> times = {{{0, UTIME_OMIT}, {info.st_mtim.tv_sec - 1, stamp}}};
  futimens(file.get(), times.data());  // If this fails, Check() only takes longer.
}

// Calls read() or write() until all `size` bytes have moved.
bool Transfer(auto call, const Descriptor& file, auto* data, std::size_t size) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t moved = TEMP_FAILURE_RETRY(call(file.get(), data + done, size - done));
    if (moved <= 0) return false;
    done += moved;
  }
  return true;
}

absl::Status WriteError(const std::filesystem::path& path) {
  absl::Status error = FileError("write", path);
  // Callers take OutOfRange to mean that a patch is too large.
  return absl::IsOutOfRange(error) ? absl::ResourceExhaustedError(error.message()) : error;
}

absl::Status MissingOrDamaged(const std::filesystem::path& path) {
  return absl::FailedPreconditionError(fmt::format("{} is missing or damaged", path.string()));
}

bool IsMapFileName(std::string_view name) {
  const std::string_view digest = name.substr(name.rfind('.') + 1);
  return name == kTemporaryFile || (name.starts_with(layout::kFilePrefix) && digest.size() >= 16 &&
                                    std::ranges::all_of(digest, absl::ascii_isxdigit));
}

}  // namespace

FileNames NamesOf(std::span<const layout::File> files) {
  FileNames names;
  for (const layout::File& file : files) names.insert(layout::FileName(file));
  return names;
}

std::string RootImage(RootFor use, const RootMetadata& metadata,
                      std::span<const layout::File> files) {
  layout::ImageBuilder builder;
  const layout::Root root{.epoch = Raw(metadata.epoch),
                          .changed_at_ms = metadata.changed_at.time_since_epoch().count(),
                          .confirmed_at_ms = metadata.confirmed_at.time_since_epoch().count(),
                          .cluster = builder.AddText(metadata.cluster),
                          .installed = metadata.installed};
  builder.Add(Kind::kRoot, std::span(&root, 1));
  builder.Add(Kind::kFiles, files);
  if (use == RootFor::kFolder) {
    builder.Add(Kind::kProof, metadata.proof);
    builder.Add(Kind::kOwnPorts, metadata.own_ports);
  }
  return std::move(builder).Finish();
}

std::filesystem::path Folder::PathOf(const layout::File& file) const {
  return path_ / layout::FileName(file);
}

absl::StatusOr<FileImage> Folder::Read(const layout::File& file) const {
  const std::filesystem::path path = PathOf(file);
  const Descriptor source(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info{};
  if (!source && errno == ENOENT) return MissingOrDamaged(path);
  if (!source || fstat(source.get(), &info) != 0) return FileError("read", path);
  if (std::cmp_not_equal(info.st_size, file.size)) return MissingOrDamaged(path);
  ASSIGN_OR_RETURN(const std::shared_ptr<char> pages, MapPages(file.size, Fill::kAll));
  FileImage image{file, {pages.get(), file.size}, pages};
  const bool is_intact =
      Transfer(read, source, pages.get(), file.size) && Sha256(image.bytes) == file.digest;
  SetStamp(source, is_intact ? StampOf(file) : 0);
  if (!is_intact) return MissingOrDamaged(path);
  return image;
}

absl::Status Folder::Check(const layout::File& file) const {
  struct stat info{};
  const bool is_stamped = stat(PathOf(file).c_str(), &info) == 0 &&
                          std::cmp_equal(info.st_size, file.size) &&
                          info.st_mtim.tv_nsec == StampOf(file);
  return is_stamped ? absl::OkStatus() : Read(file).status();
}

absl::Status Folder::Write(const FileImage& image) const {
  if (Read(image.file).ok()) return absl::OkStatus();
  RETURN_IF_ERROR(CreateFolder(path_));
  return Put(PathOf(image.file), image.bytes, StampOf(image.file));
}

absl::Status Folder::CopyFrom(const Folder& other, std::span<const layout::File> files) const {
  for (const layout::File& file : files) {
    if (Check(file).ok()) continue;
    ASSIGN_OR_RETURN(const FileImage image, other.Read(file));
    RETURN_IF_ERROR(Write(image));
  }
  return absl::OkStatus();
}

absl::Status Folder::Put(const std::filesystem::path& path, std::string_view bytes,
                         long stamp) const {
  const std::filesystem::path temporary = path_ / kTemporaryFile;
  unlink(temporary.c_str());
  const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (file && fchmod(file.get(), 0644) == 0 && Transfer(write, file, bytes.data(), bytes.size())) {
    if (stamp != 0) SetStamp(file, stamp);
    if ((sync_ == Sync::kNo || fsync(file.get()) == 0) &&
        rename(temporary.c_str(), path.c_str()) == 0) {
      return absl::OkStatus();
    }
  }
  absl::Status error = WriteError(path);
  unlink(temporary.c_str());
  return error;
}

absl::Status Folder::SyncDirectory() const {
  if (sync_ == Sync::kNo) return absl::OkStatus();
  const Descriptor folder(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return folder && fsync(folder.get()) == 0 ? absl::OkStatus() : WriteError(path_);
}

std::optional<RootContents> Folder::ReadRoot() const {
  layout::MappedFile file;
  if (file.Open((path_ / layout::kRootFile).c_str()) != layout::Opened::kOk) return std::nullopt;
  const auto root = file.Read<layout::Root>(Kind::kRoot, 0);
  const auto proof = file.Bytes(Kind::kProof);
  if (!root || !proof || file.Count(Kind::kFiles) > kMaxFiles) return std::nullopt;
  RootContents contents{{.cluster = std::string(file.Read(root->cluster).value_or("")),
                         .epoch = Epoch{root->epoch},
                         .changed_at = Time{std::chrono::milliseconds{root->changed_at_ms}},
                         .confirmed_at = Time{std::chrono::milliseconds{root->confirmed_at_ms}},
                         .installed = root->installed != 0,
                         .proof = std::string(*proof)}};
  for (std::uint64_t index = 0; index < file.Count(Kind::kFiles); ++index) {
    const auto listed = file.Read<layout::File>(Kind::kFiles, index);
    if (!listed || !layout::IsWord(listed->kind)) return std::nullopt;
    contents.files.push_back(*listed);
  }
  for (std::uint64_t index = 0; index < file.Count(Kind::kOwnPorts); ++index) {
    const auto port = file.Read<Guid>(Kind::kOwnPorts, index);
    if (!port) return std::nullopt;
    contents.metadata.own_ports.push_back(*port);
  }
  return contents;
}

absl::Status Folder::WriteRoot(const RootMetadata& metadata,
                               std::span<const layout::File> files) const {
  // The files must reach the disk before the root that lists them. The root must reach the disk
  // before the caller removes older files.
  RETURN_IF_ERROR(SyncDirectory());
  RETURN_IF_ERROR(Put(path_ / layout::kRootFile, RootImage(RootFor::kFolder, metadata, files), 0));
  return SyncDirectory();
}

FileNames Folder::NamesInRoot() const {
  if (const std::optional<RootContents> root = ReadRoot()) return NamesOf(root->files);
  if (access((path_ / layout::kRootFile).c_str(), F_OK) != 0 && errno == ENOENT) return {};
  FileNames names = List();
  names.erase(kTemporaryFile);
  return names;
}

FileNames Folder::List() const {
  FileNames names;
  std::error_code error;
  for (std::filesystem::directory_iterator file(path_, error), end; !error && file != end;
       file.increment(error)) {
    const std::string name = file->path().filename();
    if (IsMapFileName(name)) names.insert(name);
  }
  return names;
}

void Folder::RemoveAllExcept(const FileNames& keep) const {
  for (const std::string& name : List()) {
    if (!keep.contains(name)) unlink((path_ / name).c_str());
  }
}

}  // namespace mapperd::mapfile
