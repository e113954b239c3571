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

class Parser {
 public:
  explicit Parser(const Command& command) : command_(command), words_(command.Words()) {
    for (const Parameter& parameter : command.parameters) {
      if (parameter.rules.completes == Completes::kProgram) continue;
      declared_[parameter.name] = Declare(app_, parameter, *options_);
    }
    for (const auto& [name, option] : declared_) {
      const Parameter::Rules& rules = command.Option(name)->rules;
      for (const std::string_view other : rules.excludes) option->excludes(declared_.at(other));
      if (!rules.needs.empty()) option->needs(declared_.at(rules.needs));
    }
  }

  // `arguments` are the words after the command's name. Returns null if they ask for help. Every
  // error is a UsageError.
  absl::StatusOr<std::unique_ptr<Options>> Parse(std::vector<std::string> arguments) {
    // CLI11 gives words such as "[a,b]" and "++" a meaning, so it never sees a job's command.
    if (const auto dashes = std::ranges::find(arguments, "--");
        dashes != arguments.end() && words_ && words_->rules.completes == Completes::kProgram) {
      options_->words.assign(dashes + 1, arguments.end());
      arguments.erase(dashes, arguments.end());
    }
    typed_ = arguments;
    std::ranges::reverse(arguments);
    std::string message;
    try {
      app_.parse(arguments);
    } catch (const CLI::Success&) {
      return std::unique_ptr<Options>();
    } catch (const CLI::ParseError& error) {
      message = error.what();
    }
    if (std::string plainer = CommonMistake(); !plainer.empty()) message = std::move(plainer);
    if (message.empty()) return std::move(options_);
    if (!message.ends_with('?')) message += fmt::format("; see `mapctl {} --help`", command_.name);
    return UsageError(message);
  }

 private:
  // Describes the first of the common mistakes in the arguments, or returns nothing. CLI11's own
  // messages describe only the effects of these mistakes.
  std::string CommonMistake() const {
    const std::vector<std::string> left = app_.remaining();
    const bool has_stray = !left.empty() && left[0] != "--";
    if (has_stray && left[0].starts_with('-')) {
      // CLI11 has cut "-file" into letters.
      const auto whole =
          std::ranges::find_if(typed_, [&](auto& it) { return it.starts_with(left[0]); });
      return NoSuchOption(command_, whole == typed_.end() ? left[0] : *whole);
    }
    if (has_stray && !words_) {
      std::error_code absent;
      const bool is_a_map =
          command_.Option("--file") && std::filesystem::is_regular_file(left[0], absent);
      return fmt::format("{} takes no '{}'{}", command_.name, left[0],
                         is_a_map ? "; did you mean --file " + left[0] + '?' : "");
    }
    if (has_stray) return "usage: " + Usage(command_);
    for (const auto& [name, option] : declared_) {
      if (option->count() == 0) continue;
      std::string message = ChoiceError(*command_.Option(name), option->results()[0]);
      if (!message.empty()) return name.empty() ? message : fmt::format("{}: {}", name, message);
    }
    if (!declared_.contains("")) return "";
    const int count = static_cast<int>(declared_.at("")->count());
    const bool too_many =
        words_->rules.max_words != Parameter::kAny && count > words_->rules.max_words;
    return count < words_->rules.min_words || too_many ? "usage: " + Usage(command_) : "";
  }

  const Command& command_;
  const Parameter* words_;
  std::unique_ptr<Options> options_ = command_.new_options();
  CLI::App app_;
  std::map<std::string_view, CLI::Option*> declared_;
  std::vector<std::string> typed_;
};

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
  ASSIGN_OR_RETURN(const auto options, Parser(*command).Parse(arguments));
  if (options) return command->run(*options);
  PrintHelp(*command);
  return ExitCode::kOk;
}

int Main(int argc, char** argv) {
  if (argc < 2) {
    PrintOverview();
    return kUsageError;
  }
  const Result result = Execute(argv[1], {argv + 2, argv + argc});
  if (result.ok()) return static_cast<int>(*result);
  Remark(std::string(result.status().message()));
  return IsUsageError(result.status()) ? kUsageError : kFailure;
}

}  // namespace

}  // namespace mapperd::mapctl

int main(int argc, char** argv) { return mapperd::mapctl::Main(argc, argv); }
