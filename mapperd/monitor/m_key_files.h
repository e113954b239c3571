// Reads OpenSM's guid2mkey and neighbors files, and again whenever they change.
#pragma once

#include <array>
#include <filesystem>
#include <memory>

#include "common/base/mailbox.h"
#include "common/base/task_queue.h"
#include "common/config/settings.h"
#include "mapperd/discovery/m_keys.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// Use it from one thread. Only the constructor waits for the disk. If the folder of the
// `m_key_files` setting cannot be read, a note says so.
class MKeyFiles {
 public:
  MKeyFiles(const Settings& settings, StatusRegistry& registry);

  // Returns whether keys() has changed, and starts to read the files for the next call. If the
  // files cannot be read, the last keys stay.
  bool Reload();
  const std::shared_ptr<const MKeys>& keys() const { return keys_; }

 private:
  void ReadIfChanged();
  absl::StatusOr<MKeys> Read() const;

  StatusRegistry& registry_;
  const bool is_configured_;
  std::filesystem::path folder_;                                    // Empty if no files are read.
  std::array<std::filesystem::file_time_type, 2> read_versions_{};  // Of the reader's thread.
  Mailbox<std::shared_ptr<const MKeys>> new_keys_;
  std::shared_ptr<const MKeys> keys_ = std::make_shared<const MKeys>();
  TaskQueue reader_{/*max_waiting=*/1};
};

}  // namespace mapperd
