// What Grid Engine would have run, had the queue no starter_method. Pure.
#pragma once

#include <string>
#include <vector>

namespace mapclient::gridengine {

struct Job {
  enum class Kind {
    kScript,
    kCommand,  // `qsub -b y`, and all that qrsh starts: its words are a line for the shell.
    kProgram,  // Likewise with `-shell n` or `-noshell`.
  };
  Kind kind = Kind::kScript;
  std::vector<std::string> words;  // The starter's arguments. Never empty.
  std::string script;              // Or the first word of a command.
  std::string shell;
  std::string shell_start_mode;
  bool is_login_shell = false;
};

struct Launch {
  std::string program;  // For execvp.
  std::vector<std::string> argv;
};

Launch LaunchOf(const Job& job);

}  // namespace mapclient::gridengine
