// mapctl exec --prove: runs a job with a witness beside each rank.
#pragma once

#include <string>

#include "tools/mapctl/commands.h"
#include "tools/mapctl/launch.h"

namespace mapperd::prove {

// Runs `launch`, which was planned with `hook`, and then prints the proof on standard error. If the
// job fails, this process ends as the job did.
mapctl::Result ExecAndProve(mapctl::Launch launch, const std::string& hook, bool json);

}  // namespace mapperd::prove
