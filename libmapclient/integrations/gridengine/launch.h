// Works out the command that Grid Engine would have run if the queue had no starter_method. Pure.
#pragma once

#include <string>
#include <vector>

namespace mapclient::gridengine {

struct Job {
  enum class Kind {
    kScript,
    kCommand,  // `qsub -b y`, and all that qrsh starts: its words are a line for the shell.
    kProgram,  // The same, but with `-shell n` or `-noshell`: its words are an argv.
  };
  Kind kind = Kind::kScript;
  std::vector<std::string> words;  // The starter's arguments. Never empty.
  std::string script;              // The script's path, or a command's first word.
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
