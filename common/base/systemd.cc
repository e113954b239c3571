#include "common/base/systemd.h"

#include <systemd/sd-daemon.h>

#include "core/util/printable.h"

namespace mapperd {

void NotifyReady() { sd_notify(0, "READY=1"); }

void NotifyStopping() { sd_notify(0, "STOPPING=1"); }

void NotifyAlive(const std::string& status_line) {
  // A line break would start a new assignment, and systemd drops the whole of a message over 4,096
  // bytes. An escaped byte takes four.
  constexpr std::size_t kMaxBytes = 500;
  sd_notifyf(0, "WATCHDOG=1\nSTATUS=%s", Printable(status_line.substr(0, kMaxBytes)).c_str());
}

std::optional<std::chrono::microseconds> WatchdogInterval() {
  std::uint64_t interval = 0;
  if (sd_watchdog_enabled(0, &interval) <= 0) return std::nullopt;
  return std::chrono::microseconds(interval);
}

}  // namespace mapperd
