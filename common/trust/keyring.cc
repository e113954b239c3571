#include <sys/stat.h>

#include <array>
#include <mutex>

#include "common/base/files.h"
#include "common/trust/credential.h"
#include "common/trust/pem.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// Why a running daemon cannot go from `old` to `next`, if it cannot.
std::optional<std::string> Obstacle(const Credential& old, const Credential& next) {
  const Identity& was = old.identity();
  const Identity& is = next.identity();
  if (is.cluster != was.cluster) {
    return fmt::format("is of cluster {}, not of {}", is.cluster, was.cluster);
  }
  if (is.role != was.role) return "is for another role";
  // Each step of a change of authority is accepted by the step before it, and accepts the one
  // after. A node may therefore miss one of the three.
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
    const std::lock_guard lock(current_mutex_);
    return current_;
  }

  absl::Status Refresh() override {
    const std::lock_guard lock(refresh_mutex_);
    struct stat about{};
    if (stat(path_.c_str(), &about) != 0) return FileError("read", path_);
    const Stamp stamp = {static_cast<std::int64_t>(about.st_ino), about.st_size,
                         about.st_ctim.tv_sec, about.st_ctim.tv_nsec};
    if (stamp == stamp_) return verdict_;
    // A failure to read may pass by itself, so it is not remembered.
    const auto text = ReadFile(path_, kMaxPemBytes);
    if (!text.ok()) return text.status();
    stamp_ = stamp;
    return verdict_ = TakeUp(*text);
  }

 private:
  using Stamp = std::array<std::int64_t, 4>;

  absl::Status TakeUp(std::string_view text) {
    const auto next = Credential::Parse(path_.string(), text);
    if (!next.ok()) return next.status();
    const auto old = current();
    if (const auto obstacle = old ? Obstacle(*old, **next) : std::nullopt) {
      return absl::FailedPreconditionError(
          fmt::format("{} {}; if that is meant, restart mapperd", path_.string(), *obstacle));
    }
    const std::lock_guard lock(current_mutex_);
    current_ = *next;
    return absl::OkStatus();
  }

  const std::filesystem::path path_;
  std::mutex refresh_mutex_;  // Held while the disk is read, which current() never waits for.
  std::optional<Stamp> stamp_;
  absl::Status verdict_;
  mutable std::mutex current_mutex_;
  std::shared_ptr<const Credential> current_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Keyring>> Keyring::Open(const std::filesystem::path& path) {
  auto keyring = std::make_unique<FileKeyring>(path);
  if (absl::Status status = keyring->Refresh(); !status.ok()) return status;
  return keyring;
}

}  // namespace mapperd
