#pragma once

#include <functional>

#include "absl/status/status.h"
#include "common/config/settings.h"

namespace mapperd {

// Wires the parts together, and runs them until `wait_for_stop` returns. Fails at once, having
// changed nothing, if a folder is in use or the store or the node-name map cannot be read. A
// problem with the fabric does not stop the daemon. The problem is logged and shown in `mapctl
// status`, and the last map is still served.
absl::Status RunDaemon(const Settings& settings, const std::function<void()>& wait_for_stop);

}  // namespace mapperd
