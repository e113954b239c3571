// What the daemon tells systemd. Without systemd these do nothing. Any thread may call them.
#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace mapperd {

void NotifyReady();
void NotifyStopping();
// Feeds the watchdog. `systemctl status` shows `status_line`, which may hold any bytes.
void NotifyAlive(const std::string& status_line);
// How long systemd waits for NotifyAlive before it restarts the daemon, or nothing if the
// watchdog is off. Call NotifyAlive twice in each interval.
std::optional<std::chrono::microseconds> WatchdogInterval();

}  // namespace mapperd
