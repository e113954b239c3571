// Runs a command under this process, so that the command and its caller can hardly tell.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace mapperd::prove {

// The command has this process's descriptors, process group and terminal, and is killed if this
// process is. A signal that is sent to this process alone is passed on; one that is sent to the
// whole group, as by a terminal or a launcher, reaches the command once. Make only one, before any
// thread: from then on this process is deaf to those signals.
class Child {
 public:
  // `environment` is all of it. `errors` replaces standard error, unless it is -1. A command
  // that cannot be run ends with status 126 or 127, as in a shell.
  Child(const std::vector<std::string>& argv, const std::map<std::string, std::string>& environment,
        int errors = -1);

  pid_t pid() const { return pid_; }
  int fd() const { return signals_.get(); }  // When it can be read, call HasEnded.
  bool HasEnded();

  // Once it has ended.
  bool Failed() const { return status_ != 0; }
  [[noreturn]] void EndLikewise() const;  // With the same status, or by the same signal.

 private:
  Descriptor signals_;
  Descriptor to_sentry_;
  pid_t pid_ = -1;
  pid_t sentry_ = -1;
  int status_ = 0;
};

}  // namespace mapperd::prove
