// mapctl's command line, as data. Parsing, help, completion and the man page are all made from it.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "tools/mapctl/commands.h"

namespace mapperd::mapctl {

// What shell completion offers for a value, besides the parameter's choices.
enum class Completes {
  kNothing,
  kFiles,
  kHosts,
  kHostsAndSwitches,
  kDrainable,  // Links, switches or hosts, as the first word says.
  kCommands,   // The names of mapctl's commands.
  kProgram,    // Another program's command line, which is taken unparsed from after "--".
};

// An option. The parameter with an empty name stands for the command's positional arguments.
struct Parameter {
  static constexpr int kAny = -1;

  // Points to the member of a command's options that receives the value.
  using Target =
      std::variant<bool*, int*, std::optional<int>*, std::vector<int>*, std::chrono::milliseconds*,
                   std::string*, std::optional<std::string>*, std::vector<std::string>*>;

  struct Rules {
    Completes completes = Completes::kNothing;
    std::vector<std::string_view> choices;  // The values that the first word may have.
    bool has_aliases = false;  // The command accepts other values too, and checks them itself.
    int min_words = 1;         // How many words it takes.
    int max_words = 1;
    bool has_commas = false;  // A word may be a list.
    bool is_required = false;
    int max_value = 0;  // If set, the value is a number from 1 to this.
    std::string_view short_name;
    std::vector<std::string_view> excludes;  // The names of parameters that cannot go with it.
    std::string_view needs;                  // The name of a parameter that must go with it.
  };

  std::string_view name;   // "--file".
  std::string_view value;  // "PATH", or empty for a flag.
  std::function<Target(Options&)> target;
  std::string_view help;  // "{}" stands for the choices.
  Rules rules;
};

struct Example {
  std::string_view purpose;
  std::string_view line;  // For a shell.
};

struct Command {
  std::string_view name;
  std::string_view summary;
  std::unique_ptr<Options> (*new_options)();  // Of the type that `run` and `parameters` expect.
  std::function<Result(const Options&)> run;
  std::vector<Parameter> parameters;
  std::vector<Example> examples;

  // Finds a parameter by its name or its short name. Null if there is none.
  const Parameter* Option(std::string_view typed) const;
  const Parameter* Words() const { return Option(""); }
};

struct CommandGroup {
  std::string_view title;
  std::vector<Command> commands;
};

std::span<const CommandGroup> CommandGroups();
std::vector<std::string_view> CommandNames();
// An unknown name is a UsageError, with a suggestion.
absl::StatusOr<const Command*> FindCommand(std::string_view name);

// help.cc.
void PrintOverview();
void PrintHelp(const Command& command);
Result RunHelp(const Options& options);
std::string Usage(const Command& command);  // "mapctl route [OPTIONS] FROM TO".
std::string Alternatives(std::span<const std::string_view> choices);  // "a, b or c".

// complete.cc. The hidden command that deploy/completion/mapctl.sh runs. Its arguments are the
// characters at which the shell breaks words, the line up to the cursor, and the whole line. It
// prints "files" or "program" if the shell should complete those itself. Otherwise it prints
// "words", and then one replacement for the last word on each line, quoted so that the shell will
// not expand it.
Result RunCompleteLine(const std::vector<std::string>& arguments);

}  // namespace mapperd::mapctl
