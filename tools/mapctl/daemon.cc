#include "tools/mapctl/daemon.h"

#include <thread>

#include "common/base/run_dir.h"
#include "fmt/core.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/snapshot.h"

namespace mapperd::mapctl {
namespace {

// Returns nothing if this node has no map file either.
std::optional<std::string> AdviceWithoutDaemon() {
  const absl::StatusOr<Snapshot> map = LoadSnapshot({});
  const auto info = map.value_or(Snapshot()).Info();
  if (!info) return std::nullopt;
  return fmt::format(
      "no mapperd is running here. Its map file in {} (epoch {}, confirmed {}) still serves jobs "
      "and `mapctl hostfile`, `pick`, `env` and `exec`. For other commands, start mapperd "
      "(`journalctl "
      "-u 'mapperd*'` says why it ended), or read a dump or a saved map with --file",
      RunDir().string(), info->epoch,
      LocalTime(Time(std::chrono::milliseconds(info->confirmed_at_ms))));
}

}  // namespace

ApiClient::Deadline DeadlineOf(const Options& options) {
  return std::chrono::system_clock::now() + options.timeout;
}

absl::StatusOr<ApiClient> ConnectToRead(const Options& options) {
  auto client = ApiClient::Connect(RunDir(), ApiClient::Role::kReader, DeadlineOf(options));
  if (absl::IsUnavailable(client.status())) {
    if (const auto advice = AdviceWithoutDaemon()) return absl::UnavailableError(*advice);
  }
  return client;
}

absl::Status Follow(ApiClient::Deadline deadline,
                    const std::function<bool(const WatchEvent&)>& take,
                    const std::function<void()>& on_loss) {
  for (;;) {
    bool heard = false;
    const auto client = ApiClient::Connect(RunDir(), ApiClient::Role::kWatcher, deadline);
    absl::Status status = !client.ok() ? client.status() : client->Watch([&](const auto& event) {
      heard = true;
      return take(event);
    });
    if (!absl::IsUnavailable(status)) return status;
    if (heard) on_loss();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    if (std::chrono::system_clock::now() >= deadline) {
      return absl::DeadlineExceededError(status.message());
    }
  }
}

absl::Status AwaitInstalled(Epoch epoch, ApiClient::Deadline deadline) {
  const Progress progress(
      epoch == Epoch{} ? "waiting for an installed map"
                       : fmt::format("waiting for the switches to hold epoch {}", Raw(epoch)));
  bool connected = false;
  absl::Status status = Follow(
      deadline,
      [&](const WatchEvent& event) {
        connected = true;
        return !event.installed || event.record.epoch < epoch;
      },
      [&] { connected = false; });
  if (!absl::IsDeadlineExceeded(status) || !connected) return status;
  return absl::DeadlineExceededError(fmt::format(
      "{} installed within --timeout; `mapctl status` says why",
      epoch == Epoch{} ? "no map was"
                       : fmt::format("epoch {} is committed, but was not", Raw(epoch))));
}

}  // namespace mapperd::mapctl
