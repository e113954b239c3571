#include "tests/cluster/served_map_checker.h"

#include <poll.h>

#include "fmt/core.h"
#include "gtest/gtest.h"

namespace mapperd::test {
namespace {

std::string ContentOf(const mapc_snapshot* snapshot, const mapc_info& info) {
  std::string text = fmt::format("{} at {}\n", info.cluster, info.changed_at_ms);
  for (std::uint32_t i = 0; i < info.hosts; ++i) {
    mapc_host host{};
    mapc_port port{};
    EXPECT_EQ(mapc_snapshot_host(snapshot, i, &host, sizeof host), MAPC_OK);
    EXPECT_EQ(mapc_snapshot_port(snapshot, i, 0, &port, sizeof port), MAPC_OK);
    text += fmt::format("{} {:x} {} {}\n", host.name, port.guid, port.lid, port.state);
  }
  return text;
}

}  // namespace

ServedMapChecker::ServedMapChecker(const std::vector<ClusterNode*>& nodes) {
  for (const ClusterNode* node : nodes) {
    mapc_watch* watch = nullptr;
    EXPECT_EQ(mapc_watch_open(node->run_dir().c_str(), nullptr, &watch), MAPC_OK);
    nodes_.push_back({node->name(), {watch, mapc_watch_close}});
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void ServedMapChecker::Run(const std::stop_token& stop) {
  std::vector<pollfd> waits;
  waits.reserve(nodes_.size());
  for (const WatchedNode& watched : nodes_)
    waits.push_back({mapc_watch_fd(watched.watch.get()), POLLIN});
  while (!stop.stop_requested()) {
    poll(waits.data(), waits.size(), 100);
    for (std::size_t i = 0; i < waits.size(); ++i) {
      if (waits[i].revents != 0) CheckNextMap(nodes_[i]);
    }
  }
}

void ServedMapChecker::CheckNextMap(WatchedNode& watched) {
  mapc_snapshot* opened = nullptr;
  const mapc_status status = mapc_watch_next(watched.watch.get(), 0, &opened);
  if (status == MAPC_ERR_TIMEOUT) return;
  ASSERT_EQ(status, MAPC_OK) << watched.name;
  const Snapshot snapshot(opened, mapc_snapshot_close);
  mapc_info info{};
  ASSERT_EQ(mapc_snapshot_info(opened, &info, sizeof info), MAPC_OK) << watched.name;
  EXPECT_GE(info.epoch, watched.epoch) << watched.name << "'s epoch went back";
  watched.epoch = info.epoch;

  const Seen now{info.changed_at_ms, ContentOf(opened, info)};
  const MutexLock lock(mutex_);
  EXPECT_EQ(seen_.emplace(info.epoch, now).first->second.content, now.content)
      << watched.name << " has another map for epoch " << info.epoch;
}

void ServedMapChecker::ExpectAllIn(const std::vector<EpochRecord>& history) const {
  const MutexLock lock(mutex_);
  EXPECT_FALSE(seen_.empty());
  for (const auto& [epoch, seen] : seen_) {
    const auto record = std::ranges::find(history, Epoch{epoch}, &EpochRecord::epoch);
    EXPECT_TRUE(record != history.end() &&
                record->at == Time(std::chrono::milliseconds(seen.changed_at_ms)))
        << "a node served a map of epoch " << epoch << " that was not committed";
  }
}

}  // namespace mapperd::test
