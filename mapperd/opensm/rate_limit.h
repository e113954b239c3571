#pragma once

namespace mapperd::opensm {

// Whether OpenSM's options cap the rates in path records. `max_rate_enum` came with OpenSM 3.3.24.
// Its default, the greatest value of its six bits, means no cap.
template <typename Options>
bool LimitsRates(const Options& options) {
  if constexpr (requires { options.max_rate_enum; }) {
    constexpr int kNoLimit = 63;
    return options.max_rate_enum < kNoLimit;
  }
  return false;
}

}  // namespace mapperd::opensm
