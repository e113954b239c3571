// Keeps a host's last boot from passing for its present one.
#pragma once

#include <optional>

#include "core/fabric/fabric.h"

namespace mapperd {

// A link comes up minutes before its host can run anything. So a host that was absent `before` and
// is back `after` loses its incarnation, until its agent reports one. Nothing if there is none.
std::optional<Fabric> WithoutPastBoots(const Fabric& before, const Fabric& after);

}  // namespace mapperd
