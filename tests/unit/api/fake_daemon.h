// A real ApiServer in a scratch folder, over a Backend that a test scripts.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <stdexcept>

#include "mapperd/api/api_server.h"
#include "tools/sim/files.h"

namespace mapperd::test {

class FakeDaemon : public Backend {
 public:
  explicit FakeDaemon(const std::string& admin_group = "") {
    using enum std::filesystem::perms;
    std::filesystem::permissions(run_dir(), owner_all | group_exec | others_exec);
    Start(admin_group);
  }

  void Start(const std::string& admin_group = "") {
    server_ = std::make_unique<ApiServer>(*this);
    const absl::Status status = server_->Listen(run_dir(), admin_group);
    if (!status.ok()) throw std::runtime_error(status.ToString());
  }
  void Stop() { server_.reset(); }

  // Stores `map`, makes it the active one, and says whether it is installed.
  void Commit(const Map& map, EpochRecord record = {}, bool installed = true) {
    record.epoch = map.epoch;
    {
      const std::lock_guard lock(mutex_);
      epochs_[map.epoch] = {map, record};
    }
    server_->SetCondition(
        {.cluster = map.cluster, .mode = map.mode, .committed = map.epoch, .installed = installed});
    server_->Publish(std::make_shared<Map>(map), record);
  }

  // `apply` runs on the server's thread.
  void OnApply(std::function<absl::StatusOr<mapperd::ChangeOutcome>(const AdminChange&)> apply) {
    const std::lock_guard lock(mutex_);
    apply_ = std::move(apply);
  }

  ApiServer& server() { return *server_; }
  const std::filesystem::path& run_dir() const { return scratch_.path(); }
  std::vector<AdminChange> changes() {
    const std::lock_guard lock(mutex_);
    return changes_;
  }
  int maps_loaded() {
    const std::lock_guard lock(mutex_);
    return maps_loaded_;
  }

  absl::StatusOr<mapperd::ChangeOutcome> Apply(const AdminChange& change) override {
    std::unique_lock lock(mutex_);
    changes_.push_back(change);
    const auto apply = apply_;
    lock.unlock();
    return apply ? apply(change) : mapperd::ChangeOutcome{};
  }
  absl::StatusOr<std::vector<EpochRecord>> History(std::size_t most) override {
    const std::lock_guard lock(mutex_);
    std::vector<EpochRecord> records;
    for (auto it = epochs_.rbegin(); it != epochs_.rend() && records.size() < most; ++it) {
      records.push_back(it->second.second);
    }
    return records;
  }
  absl::StatusOr<Map> MapAt(Epoch epoch) override {
    const std::lock_guard lock(mutex_);
    ++maps_loaded_;
    if (!epochs_.contains(epoch)) return absl::NotFoundError("no such epoch is kept");
    return epochs_[epoch].first;
  }

  absl::StatusOr<std::vector<NodeStatus>> Nodes() override {
    const std::lock_guard lock(mutex_);
    return nodes_;
  }
  void SetNodes(std::vector<NodeStatus> nodes) {
    const std::lock_guard lock(mutex_);
    nodes_ = std::move(nodes);
  }

 private:
  std::vector<NodeStatus> nodes_;
  ScratchDir scratch_;
  std::mutex mutex_;
  std::map<Epoch, std::pair<Map, EpochRecord>> epochs_;
  std::vector<AdminChange> changes_;
  std::function<absl::StatusOr<mapperd::ChangeOutcome>(const AdminChange&)> apply_;
  int maps_loaded_ = 0;
  std::unique_ptr<ApiServer> server_;
};

}  // namespace mapperd::test
