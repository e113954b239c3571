#include "common/base/folders.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/numbers.h"
#include "fmt/core.h"

namespace mapperd {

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
  if (absl::Status created = CreateFolder(path); !created.ok()) return created;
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
