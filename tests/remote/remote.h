// The remote half of the C API, in a form that tests can compare.
#pragma once

#include <gtest/gtest.h>
#include <poll.h>

#include "tools/sim/cluster_node.h"

namespace mapperd::test {

inline constexpr int kDeadlineMs = std::chrono::milliseconds(kDeadline).count();

using Watch = std::unique_ptr<mapc_watch, decltype(&mapc_watch_close)>;

struct Opened {
  Epoch epoch() const {
    mapc_info info{};
    EXPECT_EQ(status, MAPC_OK);
    mapc_snapshot_info(snapshot.get(), &info, sizeof info);
    return Epoch{info.epoch};
  }

  mapc_status status;
  Snapshot snapshot;
};

inline Opened Fetch(const std::string& address, const std::filesystem::path& credential,
                    int timeout_ms = kDeadlineMs) {
  mapc_snapshot* snapshot = nullptr;
  const mapc_status status = mapc_snapshot_open_remote(
      address.c_str(), credential.empty() ? nullptr : credential.c_str(), timeout_ms, &snapshot);
  return {status, {snapshot, mapc_snapshot_close}};
}

inline Watch Follow(const std::string& address, const std::filesystem::path& credential,
                    const mapc_snapshot* seen = nullptr) {
  mapc_watch* watch = nullptr;
  EXPECT_EQ(mapc_watch_open_remote(address.c_str(), credential.c_str(), seen, &watch), MAPC_OK);
  return {watch, mapc_watch_close};
}

inline bool IsReadable(const Watch& watch, int timeout_ms) {
  pollfd ready{.fd = mapc_watch_fd(watch.get()), .events = POLLIN};
  return poll(&ready, 1, timeout_ms) == 1;
}

// Waits on the watch's descriptor, as an event loop would.
inline Opened Next(const Watch& watch) {
  EXPECT_TRUE(IsReadable(watch, kDeadlineMs));
  mapc_snapshot* snapshot = nullptr;
  const mapc_status status = mapc_watch_next(watch.get(), 0, &snapshot);
  return {status, {snapshot, mapc_snapshot_close}};
}

}  // namespace mapperd::test
