// Reads a command's arguments by its syntax.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/mapctl/cli/syntax.h"

namespace mapperd::mapctl {

// `arguments` follow the command's name. Empty if they ask for help; any error is a WrongCall.
absl::StatusOr<std::unique_ptr<Options>> Parse(const Command& command,
                                               std::vector<std::string> arguments);

}  // namespace mapperd::mapctl
