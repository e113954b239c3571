// mapctl exec: runs a job on the fabric.
#include "tools/mapctl/prove/exec.h"
#include "tools/mapctl/commands.h"
#include "tools/mapctl/launch.h"

namespace mapperd::mapctl {

Result RunExec(const Options& options) {
  if (options.command.empty()) {
    return WrongCall("give the command after --, as in `mapctl exec -- mpirun ./solver`");
  }
  const absl::StatusOr<std::string> hook = RankHook();
  if (!hook.ok()) return hook.status();
  absl::StatusOr<Launch> launch = PlanLaunch(options.command, {*hook});
  if (!launch.ok()) return launch.status();
  if (options.prove) return prove::ExecAndProve(*std::move(launch), *hook, options.json);
  Become(*std::move(launch));
}

}  // namespace mapperd::mapctl
