// mapctl: finds the command, runs it, and turns its result into the exit status.
#include "tools/mapctl/cli/syntax.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {
namespace {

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
  ASSIGN_OR_RETURN(const auto options, Parse(*command, arguments));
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
