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

// What the shell offers for a value, besides its choices.
enum class Offer {
  kNothing,
  kFiles,
  kHosts,
  kHostsAndSwitches,
  kDrainable,  // By the first word: links, switches or hosts.
  kCommands,   // mapctl's own.
  kProgram,    // Another program's command line, which is taken unparsed from after "--".
};

// An option, or with no name the command's other words.
struct Parameter {
  static constexpr int kAny = -1;

  // Points to the member of a command's options that receives the value.
  using Target =
      std::variant<bool*, int*, std::optional<int>*, std::vector<int>*, std::chrono::milliseconds*,
                   std::string*, std::optional<std::string>*, std::vector<std::string>*>;

  struct Rules {
    Offer offer = Offer::kNothing;
    std::vector<std::string_view> choices;  // For the first word.
    bool has_aliases = false;  // The command takes more than the choices, and judges them itself.
    int least = 1;             // Words.
    int most = 1;
    bool has_commas = false;  // A word may be a list.
    bool is_required = false;
    int highest = 0;  // For a number, which is then at least 1.
    std::string_view short_name;
    std::vector<std::string_view> excludes;  // Other parameters, by name.
    std::string_view needs;                  // Likewise.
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

  // Null if it has none such.
  const Parameter* Option(std::string_view typed) const;
  const Parameter* Words() const { return Option(""); }
};

struct CommandGroup {
  std::string_view title;
  std::vector<Command> commands;
};

std::span<const CommandGroup> CommandGroups();
std::vector<std::string_view> CommandNames();
// Else a WrongCall, with a suggestion.
absl::StatusOr<const Command*> FindCommand(std::string_view name);

}  // namespace mapperd::mapctl
