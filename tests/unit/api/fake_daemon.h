// A real ApiServer in a scratch folder, over a Backend that a test scripts.
#pragma once

#include <functional>
#include <map>
#include <stdexcept>

#include "common/base/mutex.h"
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

  // Stores `map`, makes it the active map, and says whether it is installed.
  void Commit(const Map& map, EpochRecord record = {}, bool installed = true) {
    record.epoch = map.epoch;
    {
      const MutexLock lock(mutex_);
      epochs_[map.epoch] = {map, record};
    }
    server_->SetStatus(
        {.cluster = map.cluster, .mode = map.mode, .committed = map.epoch, .installed = installed});
    server_->Publish(std::make_shared<Map>(map), record);
  }

  // `apply` runs on the server's thread.
  void OnApply(std::function<absl::StatusOr<mapperd::ChangeOutcome>(const AdminChange&)> apply) {
    const MutexLock lock(mutex_);
    apply_ = std::move(apply);
  }

  ApiServer& server() { return *server_; }
  const std::filesystem::path& run_dir() const { return scratch_.path(); }
  std::vector<AdminChange> changes() {
    const MutexLock lock(mutex_);
    return changes_;
  }
  int maps_loaded() {
    const MutexLock lock(mutex_);
    return maps_loaded_;
  }

  absl::StatusOr<mapperd::ChangeOutcome> Apply(const AdminChange& change) override {
    decltype(apply_) apply;
    {
      const MutexLock lock(mutex_);
      changes_.push_back(change);
      apply = apply_;
    }
    return apply ? apply(change) : mapperd::ChangeOutcome{};
  }
  absl::StatusOr<std::vector<EpochRecord>> History(std::size_t max_records) override {
    const MutexLock lock(mutex_);
    std::vector<EpochRecord> records;
    for (auto it = epochs_.rbegin(); it != epochs_.rend() && records.size() < max_records; ++it) {
      records.push_back(it->second.second);
    }
    return records;
  }
  absl::StatusOr<Map> MapAt(Epoch epoch) override {
    const MutexLock lock(mutex_);
    ++maps_loaded_;
    if (!epochs_.contains(epoch)) return absl::NotFoundError("no such epoch is kept");
    return epochs_[epoch].first;
  }

  absl::StatusOr<std::vector<NodeStatus>> Nodes() override {
    const MutexLock lock(mutex_);
    return nodes_;
  }
  void SetNodes(std::vector<NodeStatus> nodes) {
    const MutexLock lock(mutex_);
    nodes_ = std::move(nodes);
  }

 private:
  ScratchDir scratch_;
  Mutex mutex_;
  std::vector<NodeStatus> nodes_ ABSL_GUARDED_BY(mutex_);
  std::map<Epoch, std::pair<Map, EpochRecord>> epochs_ ABSL_GUARDED_BY(mutex_);
  std::vector<AdminChange> changes_ ABSL_GUARDED_BY(mutex_);
  std::function<absl::StatusOr<mapperd::ChangeOutcome>(const AdminChange&)> apply_
      ABSL_GUARDED_BY(mutex_);
  int maps_loaded_ ABSL_GUARDED_BY(mutex_) = 0;
  std::unique_ptr<ApiServer> server_;
};

}  // namespace mapperd::test
