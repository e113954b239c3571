// mapctl: finds the command, runs it, and turns its result into the exit status.
#include "tools/mapctl/cli/complete.h"
#include "tools/mapctl/cli/help.h"
#include "tools/mapctl/cli/parse.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongCall = 2;

Result Execute(std::string_view name, const std::vector<std::string>& arguments) {
  // Programs call these, and help does not list them.
  if (name == "prove-host") return RunProveHost(arguments);
  if (name == "prove-rank") return RunProveRank(arguments);
  if (name == "complete-line") return RunCompleteLine(arguments);

  if (name == "--version" || name == "version") {
    PrintLine("mapctl " MAPPERD_VERSION);
    return Verdict::kFine;
  }
  if (name == "--help" || name == "-h") name = "help";
  if (name.starts_with('-')) {
    return WrongCall(fmt::format("name a command before {}; `mapctl help` lists them", name));
  }
  const absl::StatusOr<const Command*> command = FindCommand(name);
  if (!command.ok()) return command.status();
  const auto options = Parse(**command, arguments);
  if (!options.ok()) return options.status();
  if (*options) return (*command)->run(**options);
  PrintHelp(**command);
  return Verdict::kFine;
}

int Main(int argc, char** argv) {
  if (argc < 2) {
    PrintOverview();
    return kWrongCall;
  }
  const Result result = Execute(argv[1], {argv + 2, argv + argc});
  if (result.ok()) return static_cast<int>(*result);
  Remark(std::string(result.status().message()));
  return IsWrongCall(result.status()) ? kWrongCall : kFailure;
}

}  // namespace
}  // namespace mapperd::mapctl

int main(int argc, char** argv) { return mapperd::mapctl::Main(argc, argv); }
