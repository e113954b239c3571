// Runs a scheduler's commands from inside an MPI rank. It works however the program handles signals
// and children: the commands inherit none of the program's descriptors but its standard error, and
// their exit status arrives over a socket instead of through wait().
#pragma once

#include <sys/types.h>

#include "libmapclient/mpi/grow/channel.h"

namespace mapclient::grow {

// Quotes each word for sh, and joins them with spaces.
std::string Quoted(const Words& words);

// A running sh, in a session of its own. Its descriptor 3 is the other end of channel().
class Shell {
 public:
  Shell(const std::string& script, const Variables& environment);
  // Closes the script's input, and waits up to 20 s for it to finish. A slower script is left
  // running.
  ~Shell();

  Channel& channel() { return channel_; }
  std::string output() const;
  std::string errors() const;
  void Kill();

 private:
  Descriptor output_;
  Descriptor errors_;
  Channel channel_;
  pid_t pid_ = -1;
};

struct CommandResult {
  bool ok = false;
  std::string output;
  std::string errors;
};

// Runs a command to its end. Kills the command if it runs past `limit`, or for over a minute.
CommandResult Run(const Words& argv, const Variables& environment, WaitLimit limit);

}  // namespace mapclient::grow
