#pragma once

#include "core/fabric/ids.h"

namespace mapperd::opensm {

// The LIDs of one end port.
struct Address {
  Guid port{};
  Lid lid{};
  std::uint8_t lmc = 0;

  friend auto operator<=>(const Address&, const Address&) = default;
};

}  // namespace mapperd::opensm
