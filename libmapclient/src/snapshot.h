// What lies behind a mapc_snapshot.
#pragma once

#include <cerrno>
#include <filesystem>
#include <memory>
#include <string_view>

#include "mapclient.h"
#include "mapperd/edition/mapped_file.h"

struct mapc_snapshot {
  mapperd::layout::MappedFile root_file, hosts, states, tables, overlay;
  mapperd::layout::Root root;
  std::string_view cluster;
};

namespace mapclient {

// The folder that a caller's `run_dir` stands for.
std::filesystem::path ChooseRunDir(const char* run_dir);

mapc_status OpenSnapshot(const std::filesystem::path& run_dir,
                         std::unique_ptr<mapc_snapshot>& snapshot);

// Runs `work`, and turns what it throws into a status. A cancelled thread's unwinding is no
// std::exception, and passes through as it must.
template <typename Work>
mapc_status Guarded(Work work) {
  try {
    return work();
  } catch (const std::system_error& error) {
    errno = error.code().value();
  } catch (const std::exception&) {
    errno = ENOMEM;
  }
  return MAPC_ERR_SYSTEM;
}

}  // namespace mapclient
