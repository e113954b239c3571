#pragma once

#include <chrono>

namespace mapperd {

// What the daemon tells each plug-in about OpenSM's sweeps.
struct SweepSettings {
  std::chrono::milliseconds hold{};  // How long a sweep may wait for a repair.
  bool are_local = false;            // A sweep may read only the switches that have changed.
};

}  // namespace mapperd
