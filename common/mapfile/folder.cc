#include "common/mapfile/folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "common/base/folders.h"
#include "common/mapfile/image_builder.h"
#include "common/mapfile/reader/mapped_file.h"
#include "fmt/core.h"

namespace mapperd::edition {
namespace {

using layout::Kind;

constexpr char kDraft[] = "map.draft";

// A sound file has this as the nanoseconds of its modification time, which any write changes. So a
// stat stands in for a digest, even after a restart.
long SealOf(const layout::File& file) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, file.digest.data(), sizeof(bits));
  return 1 + bits % 999'999'999;
}

void Seal(const Descriptor& file, long seal) {
  struct stat about{};
  if (fstat(file.get(), &about) != 0 || about.st_mtim.tv_nsec == seal) return;
  const std::array<timespec, 2> times = {{{0, UTIME_OMIT}, {about.st_mtim.tv_sec - 1, seal}}};
  futimens(file.get(), times.data());  // Without it, Check() only takes longer.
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
  // OutOfRange would blame the patch.
  return absl::IsOutOfRange(error) ? absl::ResourceExhaustedError(error.message()) : error;
}

absl::Status Unsound(const std::filesystem::path& path) {
  return absl::FailedPreconditionError(fmt::format("{} is missing or damaged", path.string()));
}

bool IsOurs(std::string_view name) {
  const std::string_view digest = name.substr(name.rfind('.') + 1);
  return name == kDraft || (name.starts_with(layout::kFilePrefix) && digest.size() >= 16 &&
                            std::ranges::all_of(digest, absl::ascii_isxdigit));
}

}  // namespace

Names NamesOf(std::span<const layout::File> files) {
  Names names;
  for (const layout::File& file : files) names.insert(layout::FileName(file));
  return names;
}

std::string RootImage(RootFor use, const RootMetadata& label, std::span<const layout::File> files) {
  layout::ImageBuilder builder;
  const layout::Root root{.epoch = Raw(label.epoch),
                          .changed_at_ms = label.changed_at.time_since_epoch().count(),
                          .confirmed_at_ms = label.confirmed_at.time_since_epoch().count(),
                          .cluster = builder.AddText(label.cluster),
                          .installed = label.installed};
  builder.Add(Kind::kRoot, std::span(&root, 1));
  builder.Add(Kind::kFiles, files);
  if (use == RootFor::kFolder) {
    builder.Add(Kind::kProof, label.proof);
    builder.Add(Kind::kOwnPorts, label.own_ports);
  }
  return std::move(builder).Finish();
}

std::filesystem::path Folder::PathOf(const layout::File& file) const {
  return path_ / layout::FileName(file);
}

absl::StatusOr<FileImage> Folder::Read(const layout::File& file) const {
  const std::filesystem::path path = PathOf(file);
  const Descriptor source(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat about{};
  if (!source && errno == ENOENT) return Unsound(path);
  if (!source || fstat(source.get(), &about) != 0) return FileError("read", path);
  if (std::cmp_not_equal(about.st_size, file.size)) return Unsound(path);
  const absl::StatusOr<std::shared_ptr<char>> pages = MapPages(file.size, Fill::kAll);
  if (!pages.ok()) return pages.status();
  FileImage part{file, {pages->get(), file.size}, *pages};
  const bool sound =
      Transfer(read, source, pages->get(), file.size) && Sha256(part.bytes) == file.digest;
  Seal(source, sound ? SealOf(file) : 0);
  if (!sound) return Unsound(path);
  return part;
}

absl::Status Folder::Check(const layout::File& file) const {
  struct stat about{};
  const bool sealed = stat(PathOf(file).c_str(), &about) == 0 &&
                      std::cmp_equal(about.st_size, file.size) &&
                      about.st_mtim.tv_nsec == SealOf(file);
  return sealed ? absl::OkStatus() : Read(file).status();
}

absl::Status Folder::Write(const FileImage& part) const {
  if (Read(part.file).ok()) return absl::OkStatus();
  if (absl::Status created = CreateFolder(path_); !created.ok()) return created;
  return Put(PathOf(part.file), part.bytes, SealOf(part.file));
}

absl::Status Folder::CopyFrom(const Folder& other, std::span<const layout::File> files) const {
  for (const layout::File& file : files) {
    if (Check(file).ok()) continue;
    const absl::StatusOr<FileImage> part = other.Read(file);
    if (absl::Status copied = part.ok() ? Write(*part) : part.status(); !copied.ok()) return copied;
  }
  return absl::OkStatus();
}

absl::Status Folder::Put(const std::filesystem::path& path, std::string_view bytes,
                         long seal) const {
  const std::filesystem::path draft = path_ / kDraft;
  unlink(draft.c_str());
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (file && fchmod(file.get(), 0644) == 0 && Transfer(write, file, bytes.data(), bytes.size())) {
    if (seal != 0) Seal(file, seal);
    if ((sync_ == Sync::kNo || fsync(file.get()) == 0) &&
        rename(draft.c_str(), path.c_str()) == 0) {
      return absl::OkStatus();
    }
  }
  absl::Status error = WriteError(path);
  unlink(draft.c_str());
  return error;
}

absl::Status Folder::SyncNames() const {
  if (sync_ == Sync::kNo) return absl::OkStatus();
  const Descriptor folder(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return folder && fsync(folder.get()) == 0 ? absl::OkStatus() : WriteError(path_);
}

std::optional<Listing> Folder::ReadRoot() const {
  layout::MappedFile file;
  if (file.Open((path_ / layout::kRootFile).c_str()) != layout::Opened::kOk) return std::nullopt;
  const auto root = file.Read<layout::Root>(Kind::kRoot, 0);
  const auto proof = file.Bytes(Kind::kProof);
  if (!root || !proof || file.Count(Kind::kFiles) > kMaxFiles) return std::nullopt;
  Listing listing{{.cluster = std::string(file.Read(root->cluster).value_or("")),
                   .epoch = Epoch{root->epoch},
                   .changed_at = Time{std::chrono::milliseconds{root->changed_at_ms}},
                   .confirmed_at = Time{std::chrono::milliseconds{root->confirmed_at_ms}},
                   .installed = root->installed != 0,
                   .proof = std::string(*proof)}};
  for (std::uint64_t index = 0; index < file.Count(Kind::kFiles); ++index) {
    const auto listed = file.Read<layout::File>(Kind::kFiles, index);
    if (!listed || !layout::IsWord(listed->kind)) return std::nullopt;
    listing.files.push_back(*listed);
  }
  for (std::uint64_t index = 0; index < file.Count(Kind::kOwnPorts); ++index) {
    const auto port = file.Read<Guid>(Kind::kOwnPorts, index);
    if (!port) return std::nullopt;
    listing.label.own_ports.push_back(*port);
  }
  return listing;
}

absl::Status Folder::WriteRoot(const RootMetadata& label,
                               std::span<const layout::File> files) const {
  const std::string root = RootImage(RootFor::kFolder, label, files);
  // The files must be on the disk before a root that names them, and it before older ones go.
  absl::Status status = SyncNames();
  if (status.ok()) status = Put(path_ / layout::kRootFile, root, 0);
  return status.ok() ? SyncNames() : status;
}

Names Folder::Rooted() const {
  if (const std::optional<Listing> root = ReadRoot()) return NamesOf(root->files);
  if (access((path_ / layout::kRootFile).c_str(), F_OK) != 0 && errno == ENOENT) return {};
  Names names = List();
  names.erase(kDraft);
  return names;
}

Names Folder::List() const {
  Names names;
  std::error_code error;
  for (std::filesystem::directory_iterator file(path_, error), end; !error && file != end;
       file.increment(error)) {
    if (std::string name = file->path().filename(); IsOurs(name)) names.insert(std::move(name));
  }
  return names;
}

void Folder::Sweep(const Names& keep) const {
  for (const std::string& name : List()) {
    if (!keep.contains(name)) unlink((path_ / name).c_str());
  }
}

}  // namespace mapperd::edition
