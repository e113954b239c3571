// A proof as people and scripts read it.
#pragma once

#include "tools/mapctl/commands.h"
#include "tools/mapctl/prove/proof.h"

namespace mapperd::prove {

std::string ToText(const Proof& proof, bool json);  // Whole lines.
mapctl::Verdict VerdictOf(const Proof& proof);

}  // namespace mapperd::prove
