// The work behind deploy/completion/mapctl.sh.
#pragma once

#include <string>
#include <vector>

#include "tools/mapctl/commands.h"

namespace mapperd::mapctl {

// Takes the characters at which the shell breaks words, the line up to the cursor, and the whole
// line. Prints "files" or "program" if the shell should complete one of those. Else it prints
// "words", and then on each line one to put in place of the last, quoted so that it stays text.
Result RunCompleteLine(const std::vector<std::string>& arguments);

}  // namespace mapperd::mapctl
