// Runs a scheduler's commands from inside a rank, whatever the program does about signals and
// children: they get none of its descriptors, and their status does not come from wait().
#pragma once

#include <sys/types.h>

#include "libmapclient/mpi/grow/channel.h"

namespace mapclient::grow {

// The words, for sh.
std::string Quoted(const Words& words);

// A running sh in a session of its own, whose descriptor 3 is the other end of channel().
class Shell {
 public:
  Shell(const std::string& script, const Variables& environment);
  Shell(const Shell&) = delete;
  Shell& operator=(const Shell&) = delete;
  // Ends the script's input, and gives it 20 s to finish. It is never killed for being slow.
  ~Shell();

  Channel& channel() { return channel_; }
  std::string output() const;
  std::string errors() const;
  void Kill();

 private:
  Fd output_;
  Fd errors_;
  Channel channel_;
  pid_t pid_ = -1;
};

struct Result {
  bool ok = false;
  std::string output;
  std::string errors;
};

// Kills the command if it outlasts `patience`, or a minute.
Result Run(const Words& argv, const Variables& environment, Patience patience);

}  // namespace mapclient::grow
