// mapctl: finds the command, parses its arguments, runs it, and turns its result into the exit
// status. This is the only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "common/config/settings.h"
#include "core/util/spelling.h"
#include "fmt/core.h"
#include "tools/mapctl/cli/syntax.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {
namespace {

CLI::Option* Bind(CLI::App& app, const std::string& name, bool& flag) {
  return app.add_flag(name, flag);
}

CLI::Option* Bind(CLI::App& app, const std::string& name, std::chrono::milliseconds& value) {
  return app.add_option_function<std::string>(name, [name, &value](const std::string& text) {
    auto time = ParseDuration(text);
    if (!time) time = ParseDuration(text + "s");
    if (!time || time->count() == 0) {
      throw CLI::ValidationError(name, "write a time such as 500ms, 30s or 5m");
    }
    value = *time;
  });
}

template <typename T>
CLI::Option* Bind(CLI::App& app, const std::string& name, T& value) {
  return app.add_option(name, value);
}

// Returns an error message, or nothing if `word` is among the parameter's choices.
std::string ChoiceError(const Parameter& parameter, const std::string& word) {
  const auto& choices = parameter.rules.choices;
  if (choices.empty() || parameter.rules.has_aliases || std::ranges::count(choices, word) > 0)
    return "";
  return fmt::format("'{}' is not {}{}", word, Alternatives(choices), DidYouMean(word, choices));
}

CLI::Option* Declare(CLI::App& app, const Parameter& parameter, Options& options) {
  const Parameter::Rules& rules = parameter.rules;
  const bool is_words = parameter.name.empty();
  std::string name(parameter.name);
  if (is_words)
    std::ranges::copy_if(parameter.value, std::back_inserter(name), absl::ascii_isupper);
  if (!rules.short_name.empty()) name += fmt::format(",{}", rules.short_name);
  const Parameter::Target target = parameter.target(options);
  CLI::Option* option = std::visit([&](auto* value) { return Bind(app, name, *value); }, target);
  option->required(is_words ? rules.min_words > 0 : rules.is_required);
  if (is_words || rules.min_words > 1) option->expected(rules.min_words, rules.max_words);
  if (!parameter.value.empty()) option->type_name(std::string(parameter.value));
  if (rules.has_commas) option->delimiter(',');
  if (rules.max_value > 0) option->check(CLI::Range(1, rules.max_value));
  if (rules.completes == Completes::kFiles || std::holds_alternative<std::string*>(target)) {
    // An empty value usually comes from an unset shell variable, and must not count as "not given".
    option->check([](const std::string& text) { return text.empty() ? "it is empty" : ""; });
  }
  if (!is_words && !parameter.value.empty()) {
    // If the value was forgotten, CLI11 would take the next option as the value.
    option->check([](const std::string& text) {
      return text.starts_with("--") ? "it needs a value before " + text : "";
    });
  }
  return option;
}

std::string NoSuchOption(const Command& command, std::string_view typed) {
  typed = typed.substr(0, typed.find('='));
  std::vector<std::string_view> names;  // Without "--", which makes all names look alike.
  for (const Parameter& parameter : command.parameters) {
    if (!parameter.name.empty()) names.push_back(parameter.name.substr(2));
  }
  const auto nearest =
      Nearest(typed.substr(std::min(typed.find_first_not_of('-'), typed.size())), names);
  return fmt::format("{} has no option {}{}", command.name, typed,
                     nearest ? fmt::format("; did you mean --{}?", *nearest) : "");
}

using Declared = std::map<std::string_view, CLI::Option*>;  // By the parameter's name.

Declared DeclareAll(CLI::App& app, const Command& command, Options& options) {
  Declared declared;
  for (const Parameter& parameter : command.parameters) {
    if (parameter.rules.completes == Completes::kProgram) continue;
    declared[parameter.name] = Declare(app, parameter, options);
  }
  for (const auto& [name, option] : declared) {
    const Parameter::Rules& rules = command.Option(name)->rules;
    for (const std::string_view other : rules.excludes) option->excludes(declared.at(other));
    if (!rules.needs.empty()) option->needs(declared.at(rules.needs));
  }
  return declared;
}

// Describes `stray`, the first of the `arguments` for which CLI11 found no parameter.
std::string StrayArgument(const Command& command, const std::vector<std::string>& arguments,
                          const std::string& stray) {
  if (stray.starts_with('-')) {
    // CLI11 has cut "-file" into letters.
    const auto whole =
        std::ranges::find_if(arguments, [&](auto& it) { return it.starts_with(stray); });
    return NoSuchOption(command, whole == arguments.end() ? stray : *whole);
  }
  if (command.Words()) return "usage: " + Usage(command);
  std::error_code absent;
  const bool is_a_map = command.Option("--file") && std::filesystem::is_regular_file(stray, absent);
  return fmt::format("{} takes no '{}'{}", command.name, stray,
                     is_a_map ? "; did you mean --file " + stray + '?' : "");
}

// Describes a value that is not among its choices, or a wrong number of words, or returns nothing.
std::string BadValues(const Command& command, const Declared& declared) {
  for (const auto& [name, option] : declared) {
    if (option->count() == 0) continue;
    std::string message = ChoiceError(*command.Option(name), option->results()[0]);
    if (!message.empty()) return name.empty() ? message : fmt::format("{}: {}", name, message);
  }
  if (!declared.contains("")) return "";
  const Parameter::Rules& rules = command.Words()->rules;
  const int count = static_cast<int>(declared.at("")->count());
  const bool too_many = rules.max_words != Parameter::kAny && count > rules.max_words;
  return count < rules.min_words || too_many ? "usage: " + Usage(command) : "";
}

// `arguments` are the words after the command's name. A mistake in them is a UsageError.
Result ParseAndRun(const Command& command, std::vector<std::string> arguments) {
  const std::unique_ptr<Options> options = command.new_options();
  CLI::App app;
  const Declared declared = DeclareAll(app, command, *options);
  // CLI11 gives words such as "[a,b]" and "++" a meaning, so it never sees a job's command.
  const Parameter* words = command.Words();
  if (const auto dashes = std::ranges::find(arguments, "--");
      dashes != arguments.end() && words && words->rules.completes == Completes::kProgram) {
    options->words.assign(dashes + 1, arguments.end());
    arguments.erase(dashes, arguments.end());
  }
  std::string message;
  try {
    std::vector<std::string> reversed(arguments.rbegin(), arguments.rend());
    app.parse(reversed);
  } catch (const CLI::Success&) {
    PrintHelp(command);
    return ExitCode::kOk;
  } catch (const CLI::ParseError& error) {
    message = error.what();
  }
  // CLI11's own messages describe only the effects of the common mistakes.
  const std::vector<std::string> left = app.remaining();
  std::string plainer = left.empty() || left[0] == "--"
                            ? BadValues(command, declared)
                            : StrayArgument(command, arguments, left[0]);
  if (!plainer.empty()) message = std::move(plainer);
  if (message.empty()) return command.run(*options);
  if (!message.ends_with('?')) message += fmt::format("; see `mapctl {} --help`", command.name);
  return UsageError(message);
}

constexpr int kFailure = 1;
constexpr int kUsageError = 2;

Result Execute(std::string_view name, const std::vector<std::string>& arguments) {
  // Hidden commands, which only programs run.
  if (name == "prove-host") return RunProveHost(arguments);
  if (name == "prove-rank") return RunProveRank(arguments);
  if (name == "complete-line") return RunCompleteLine(arguments);

  if (name == "--version" || name == "version") {
    PrintLine("mapctl " MAPPERD_VERSION);
    return ExitCode::kOk;
  }
  if (name == "--help" || name == "-h") name = "help";
  if (name.starts_with('-')) {
    return UsageError(fmt::format("name a command before {}; `mapctl help` lists them", name));
  }
  ASSIGN_OR_RETURN(const Command* command, FindCommand(name));
  return ParseAndRun(*command, arguments);
}

}  // namespace
}  // namespace mapperd::mapctl

int main(int argc, char** argv) {
  using namespace mapperd::mapctl;
  if (argc < 2) {
    PrintOverview();
    return kUsageError;
  }
  const Result result = Execute(argv[1], {argv + 2, argv + argc});
  if (result.ok()) return static_cast<int>(*result);
  Remark(std::string(result.status().message()));
  return IsUsageError(result.status()) ? kUsageError : kFailure;
}
