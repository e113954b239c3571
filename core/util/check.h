// Checks of our own invariants. Input from outside is validated instead, and gets a status.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <source_location>

// Ends the process, in every build, if `condition` is false. Jobs and the switches' tables outlive
// a daemon, so a restart is safer than going on from a state that should be impossible. Never use
// it in libmapclient or the OpenSM plug-in, which run in other people's processes.
#define MAPPERD_CHECK(condition) ((condition) ? void() : ::mapperd::FailCheck(#condition))

namespace mapperd {

[[noreturn]] inline void FailCheck(const char* condition,
                                   std::source_location where = std::source_location::current()) {
  std::fprintf(stderr, "%s:%u: internal error, please report it: %s is false\n", where.file_name(),
               where.line(), condition);
  std::abort();
}

}  // namespace mapperd
