// Reads OpenSM's guid2mkey and neighbors files, and again whenever they change.
#pragma once

#include <array>
#include <filesystem>
#include <memory>

#include "common/config/settings.h"
#include "mapperd/discovery/m_keys.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// Use it from one thread. If the folder of the `m_key_files` setting cannot be read, a note says
// so.
class MKeyFiles {
 public:
  MKeyFiles(const Settings& settings, StatusRegistry& registry);

  // Returns whether keys() has changed. Unchanged files cost two calls of stat(2). If the files
  // cannot be read, the last keys stay.
  bool Reload();
  const std::shared_ptr<const MKeys>& keys() const { return keys_; }

 private:
  absl::StatusOr<MKeys> Read() const;

  StatusRegistry& registry_;
  const bool is_configured_;
  std::filesystem::path folder_;  // Empty if no files are read.
  std::array<std::filesystem::file_time_type, 2> read_versions_{};
  std::shared_ptr<const MKeys> keys_ = std::make_shared<const MKeys>();
};

}  // namespace mapperd
