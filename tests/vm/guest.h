// A virtual Debian machine with real systemd, udev and RDMA drivers, under software emulation.
#pragma once

#include <filesystem>
#include <string>

#include "tools/sim/files.h"
#include "tools/sim/process.h"

namespace mapperd::test {

// It has no network card, and what it writes is lost when it ends.
class Guest {
 public:
  // Boots with a compute node's packages in /packages, the libraries that they need, and `files`, a
  // folder that is laid over the root. Throws if it cannot.
  explicit Guest(const std::filesystem::path& files);

  // Runs one line of bash as root, with -e and pipefail. Gives its output and errors, without the
  // last line break, and then " (status N)" if it fails.
  std::string Run(const std::string& line);
  // Runs `line` until it succeeds, and then returns "". On a timeout, returns its last output.
  std::string Await(const std::string& line);

 private:
  ScratchDir scratch_;
  Process qemu_;
};

}  // namespace mapperd::test
