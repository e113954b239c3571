#pragma once

#include <functional>

namespace mapperd::demo {

// Runs `work` in a child whose TMPDIR is a new folder, and returns its exit status. However the
// child ends, its own children are gone and the folder is removed by then. SIGINT, SIGTERM, SIGHUP
// and SIGQUIT end it at once. After one of these, or one that killed the child, such as SIGPIPE,
// this process dies of the same signal. Call it before any thread starts.
int Supervise(const std::function<int()>& work);

}  // namespace mapperd::demo
