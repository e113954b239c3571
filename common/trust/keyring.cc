// Keyring, which credential.h declares: reloads the credential when its file is replaced.
#include <sys/stat.h>

#include <array>

#include "common/base/files.h"
#include "common/base/mutex.h"
#include "common/trust/credential.h"
#include "common/trust/pem.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// Returns why a running daemon cannot switch from `old` to `next`, or nullopt if it can.
std::optional<std::string> WhyIncompatible(const Credential& old, const Credential& next) {
  const Identity& was = old.identity();
  const Identity& is = next.identity();
  if (is.cluster != was.cluster) {
    return fmt::format("is of cluster {}, not of {}", is.cluster, was.cluster);
  }
  if (is.role != was.role) return "is for another role";
  // It is enough that one of the two credentials accepts the other. A node may therefore skip one
  // of the three stages of an authority's rotation.
  if (!old.CheckPeer(next.tls().certificate, std::nullopt).ok() &&
      !next.CheckPeer(old.tls().certificate, std::nullopt).ok()) {
    return "shares no authority with the credential in use";
  }
  return std::nullopt;
}

class FileKeyring final : public Keyring {
 public:
  explicit FileKeyring(std::filesystem::path path) : path_(std::move(path)) {}

  std::shared_ptr<const Credential> current() const override {
    const MutexLock lock(current_mutex_);
    return current_;
  }

  absl::Status Refresh() override {
    const MutexLock lock(refresh_mutex_);
    struct stat about{};
    if (stat(path_.c_str(), &about) != 0) return FileError("read", path_);
    const Stamp stamp = {static_cast<std::int64_t>(about.st_ino), about.st_size,
                         about.st_ctim.tv_sec, about.st_ctim.tv_nsec};
    if (stamp == stamp_) return load_status_;
    // A failure to read may be temporary, so it is not cached.
    ASSIGN_OR_RETURN(const std::string text, ReadFile(path_, kMaxPemBytes));
    stamp_ = stamp;
    return load_status_ = Load(text);
  }

 private:
  using Stamp = std::array<std::int64_t, 4>;

  absl::Status Load(std::string_view text) {
    ASSIGN_OR_RETURN(const auto next, Credential::Parse(path_.string(), text));
    const auto old = current();
    if (const auto why = old ? WhyIncompatible(*old, *next) : std::nullopt) {
      return absl::FailedPreconditionError(
          fmt::format("{} {}; if that is meant, restart mapperd", path_.string(), *why));
    }
    const MutexLock lock(current_mutex_);
    current_ = next;
    return absl::OkStatus();
  }

  const std::filesystem::path path_;
  // Held while the file is read. current() does not take it, and so never waits for the disk.
  Mutex refresh_mutex_ ABSL_ACQUIRED_BEFORE(current_mutex_);
  std::optional<Stamp> stamp_ ABSL_GUARDED_BY(refresh_mutex_);  // Of the file that was last read.
  absl::Status load_status_ ABSL_GUARDED_BY(refresh_mutex_);
  mutable Mutex current_mutex_;
  std::shared_ptr<const Credential> current_ ABSL_GUARDED_BY(current_mutex_);
};

}  // namespace

absl::StatusOr<std::unique_ptr<Keyring>> Keyring::Open(const std::filesystem::path& path) {
  auto keyring = std::make_unique<FileKeyring>(path);
  RETURN_IF_ERROR(keyring->Refresh());
  return keyring;
}

}  // namespace mapperd
