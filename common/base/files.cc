#include "common/base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "absl/strings/numbers.h"
#include "common/base/random.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

bool WriteAll(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(file.get(), bytes.data(), bytes.size()));
    if (written < 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

// The standard output or error, if `path` names the file that it has been redirected to.
Descriptor StandardStreamAt(const std::filesystem::path& path) {
  struct stat named{};
  struct stat open{};
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    if (stat(path.c_str(), &named) == 0 && fstat(stream, &open) == 0 &&
        named.st_dev == open.st_dev && named.st_ino == open.st_ino) {
      return Descriptor(fcntl(stream, F_DUPFD_CLOEXEC, 0));
    }
  }
  return Descriptor();
}

// The file that `path` names after any symbolic links, whether or not it exists.
std::filesystem::path FollowLinks(std::filesystem::path path) {
  constexpr int kMaxLinks = 40;  // As in Linux.
  std::error_code no_link;
  for (int links = 0; links < kMaxLinks; ++links) {
    const std::filesystem::path target = std::filesystem::read_symlink(path, no_link);
    if (no_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

// Only root can give a file away. If the file's group cannot be kept either, the new group
// gets no permissions.
bool CopyOwnerAndMode(const Descriptor& file, const struct stat& old) {
  const bool has_group =
      fchown(file.get(), old.st_uid, old.st_gid) == 0 || fchown(file.get(), -1, old.st_gid) == 0;
  return fchmod(file.get(), old.st_mode & (has_group ? 0777 : 0707)) == 0;
}

}  // namespace

absl::Status FileError(std::string_view action, const std::filesystem::path& path) {
  const int error = errno;
  return {absl::ErrnoToStatusCode(error),
          fmt::format("cannot {} {}: {}", action, path.string(), std::strerror(error))};
}

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, std::size_t limit) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat about{};
  if (!file || fstat(file.get(), &about) != 0) return FileError("read", path);
  std::string bytes;
  std::array<char, 1 << 16> buffer;
  while (std::cmp_less_equal(about.st_size, limit) && bytes.size() <= limit) {
    const ssize_t got = TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), buffer.size()));
    if (got < 0) return FileError("read", path);
    if (got == 0) return bytes;
    bytes.append(buffer.data(), got);
  }
  return absl::OutOfRangeError(
      fmt::format("{} is larger than the limit of {} MiB", path.string(), limit >> 20));
}

absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view bytes) {
  // A rename would lose what `>> log` already holds, and whatever is printed later.
  if (const Descriptor stream = StandardStreamAt(path)) {
    return WriteAll(stream, bytes) ? absl::OkStatus() : FileError("write", path);
  }
  std::error_code missing;
  // Opening a folder fails with the right cause, which renaming onto it would not.
  if (std::filesystem::is_other(path, missing) || std::filesystem::is_directory(path, missing)) {
    const Descriptor device(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return device && WriteAll(device, bytes) ? absl::OkStatus() : FileError("write", path);
  }
  // A symbolic link stays, and the file that it names is replaced.
  const std::filesystem::path target = FollowLinks(path);
  struct stat old{};
  const bool is_new = stat(target.c_str(), &old) != 0;
  const std::string draft = target.string() + '.' + RandomHex(8);
  const Descriptor file(
      open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, is_new ? 0644 : 0600));
  if (!file) return FileError("write", path);
  if ((is_new || CopyOwnerAndMode(file, old)) && WriteAll(file, bytes) && fsync(file.get()) == 0 &&
      rename(draft.c_str(), target.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status error = FileError("write", path);
  unlink(draft.c_str());
  return error;
}

absl::Status CreateFolder(const std::filesystem::path& path) {
  std::filesystem::path folder;
  for (const std::filesystem::path& part : path) {
    folder /= part;
    const bool created = mkdir(folder.c_str(), 0755) == 0;
    if (created ? chmod(folder.c_str(), 0755) != 0 : errno != EEXIST) {
      return FileError("create the folder", path);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Descriptor> LockFolder(const std::filesystem::path& path) {
  RETURN_IF_ERROR(CreateFolder(path));
  // Private, since anyone who can open the file can lock it, and so keep the daemon from starting.
  const std::filesystem::path name = path / "mapperd.lock";
  Descriptor file(open(name.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!file) return FileError("open", name);
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) {
    // The pid only improves a message, so a full disk must not fail the lock.
    const std::string pid = fmt::format("{:<10}\n", getpid());
    std::ignore = pwrite(file.get(), pid.data(), pid.size(), 0);
    return file;
  }
  if (errno != EWOULDBLOCK) return FileError("lock", name);
  int pid = 0;
  const bool known = absl::SimpleAtoi(ReadFile(name, 64).value_or(""), &pid);
  return absl::AlreadyExistsError(fmt::format(
      "{} is in use by another mapperd (pid {}): stop it, or give this one its own state_dir and "
      "run_dir",
      path.string(), known ? std::to_string(pid) : "unknown"));
}

}  // namespace mapperd
