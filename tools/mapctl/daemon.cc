#include "tools/mapctl/daemon.h"

#include <thread>

#include "fmt/core.h"
#include "mapperd/host/run_dir.h"

namespace mapperd::mapctl {

Client::Deadline DeadlineOf(const Options& options) {
  return std::chrono::system_clock::now() + options.timeout;
}

absl::StatusOr<Client> ConnectToRead(const Options& options) {
  return Client::Connect(RunDir(), Client::Role::kReader, DeadlineOf(options));
}

absl::Status Follow(Client::Deadline deadline, const std::function<bool(const WatchEvent&)>& take,
                    const std::function<void()>& on_loss) {
  for (;;) {
    bool heard = false;
    const auto client = Client::Connect(RunDir(), Client::Role::kWatcher, deadline);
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

absl::Status AwaitInstalled(Epoch epoch, Client::Deadline deadline) {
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
