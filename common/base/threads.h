#pragma once

#include "core/util/parallel.h"

namespace mapperd {

// A ParallelFor that uses up to eight of this machine's cores.
void ParallelForOnCores(std::size_t count, const std::function<void(std::size_t)>& job);

}  // namespace mapperd
