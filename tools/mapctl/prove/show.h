// Formats a proof as a table or as JSON.
#pragma once

#include "tools/mapctl/commands.h"
#include "tools/mapctl/prove/proof.h"

namespace mapperd::prove {

std::string ToText(const Proof& proof, bool json);  // Ends with a newline.
mapctl::ExitCode ExitCodeOf(const Proof& proof);

}  // namespace mapperd::prove
