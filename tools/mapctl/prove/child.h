// Runs a command as a child, in a way that the command and mapctl's caller can hardly notice.
#pragma once

#include <sys/types.h>

#include "common/base/files.h"
#include "common/base/subprocess.h"

namespace mapperd::prove {

// The command shares this process's descriptors, process group and terminal, and is killed if this
// process dies. A signal that is sent only to this process is forwarded. A signal that is sent to
// the whole group, as by a terminal or a launcher, reaches the command exactly once.
//
// Create only one Child, before any thread. It blocks the forwarded signals in this process for
// good.
class Child {
 public:
  // `errors` replaces the command's standard error, unless it is -1. A command that cannot be run
  // ends with status 126 or 127, as in a shell.
  explicit Child(Invocation command, int errors = -1);

  pid_t pid() const { return pid_; }
  int fd() const { return signals_.get(); }  // When it can be read, call HasEnded.
  bool HasEnded();

  // Call these only after HasEnded() has returned true.
  bool Failed() const { return status_ != 0; }
  [[noreturn]] void ExitLikeChild() const;  // Ends this process with the same status or signal.

 private:
  Descriptor signals_;
  Descriptor to_helper_;
  pid_t pid_ = -1;
  pid_t helper_ = -1;
  int status_ = 0;
};

}  // namespace mapperd::prove
