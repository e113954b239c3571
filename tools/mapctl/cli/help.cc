// mapctl help, and --help. The man page is made from `mapctl help --json`.
#include "fmt/format.h"
#include "tools/mapctl/cli/syntax.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {
namespace {

std::string Heading(const Parameter& parameter) {
  const std::string_view letter = parameter.rules.short_name;
  return fmt::format("{}{}{}{}{}", letter, letter.empty() ? "" : ", ", parameter.name,
                     parameter.name.empty() || parameter.value.empty() ? "" : " ", parameter.value);
}

std::string Meaning(const Parameter& parameter) {
  if (parameter.rules.choices.empty()) return std::string(parameter.help);
  return fmt::format(fmt::runtime(parameter.help), Alternatives(parameter.rules.choices));
}

void PrintTitle(std::string_view title) {
  PrintLine();
  PrintStyled({{Style::kStrong, title}});
}

void PrintExamples(const std::vector<Example>& examples) {
  for (const auto& [purpose, line] : examples) {
    PrintStyled({"  ", {Style::kFaint, fmt::format("# {}", purpose)}});
    PrintLine("  {}", line);
  }
}

Json CommandJson(const Command& command) {
  const auto parameter = [](const Parameter& it) {
    return Json{{"heading", Heading(it)}, {"meaning", Meaning(it)}};
  };
  const auto example = [](const Example& it) { return JSON_OF(it, purpose, line); };
  return {{"name", command.name},
          {"summary", command.summary},
          {"usage", Usage(command)},
          {"parameters", ArrayOf(command.parameters, parameter)},
          {"examples", ArrayOf(command.examples, example)}};
}

}  // namespace

std::string Alternatives(std::span<const std::string_view> choices) {
  return fmt::format("{} or {}", fmt::join(choices.first(choices.size() - 1), ", "),
                     choices.back());
}

std::string Usage(const Command& command) {
  std::string usage = fmt::format("mapctl {} [OPTIONS]", command.name);
  for (const Parameter& parameter : command.parameters) {
    if (parameter.name.empty() || parameter.rules.is_required) usage += ' ' + Heading(parameter);
  }
  return usage;
}

void PrintOverview() {
  PrintLine("mapctl shows and changes mapperd's map of an InfiniBand fabric.");
  PrintLine();
  PrintStyled({{Style::kStrong, "Usage:"}, " mapctl COMMAND [OPTIONS]"});
  for (const CommandGroup& group : CommandGroups()) {
    PrintTitle(group.title);
    for (const Command& command : group.commands) {
      PrintLine("  {:11}{}", command.name, command.summary);
    }
  }
  PrintTitle("To begin");
  PrintExamples(
      {{"With a daemon in /run/mapperd, or in MAPPERD_RUN_DIR", "mapctl doctor"},
       {"Without a daemon", "ibnetdiscover -s > site.ibnet && mapctl doctor --file site.ibnet"}});
  PrintLine();
  PrintLine("`mapctl help COMMAND` shows a command's options and examples. See also `man mapctl`.");
  PrintLine("Exit status: 0 success, 1 a finding or a failure, 2 a usage error, 3 not proven.");
}

void PrintHelp(const Command& command) {
  PrintLine("{}.", command.summary);
  PrintLine();
  PrintStyled({{Style::kStrong, "Usage:"}, " ", Usage(command)});
  PrintLine();
  TextTable table;
  for (const Parameter& parameter : command.parameters) {
    table.Add("  " + Heading(parameter), Meaning(parameter));
  }
  table.Print();
  PrintTitle("Examples");
  PrintExamples(command.examples);
}

Result RunHelp(const Options& options) {
  if (!options.words.empty()) {
    ASSIGN_OR_RETURN(const Command* command, FindCommand(options.words[0]));
    options.json ? PrintJson(CommandJson(*command)) : PrintHelp(*command);
  } else if (options.json) {
    const auto group = [](const CommandGroup& it) {
      return Json{{"title", it.title}, {"commands", ArrayOf(it.commands, CommandJson)}};
    };
    PrintJson({{"groups", ArrayOf(CommandGroups(), group)}});
  } else {
    PrintOverview();
  }
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
