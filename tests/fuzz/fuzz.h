// What libFuzzer and the replay test run. A target accepts any bytes, and aborts on a fault.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/routes.h"

namespace mapperd::fuzz {

struct Target {
  // Returns whether a reader accepted the input.
  bool (*run)(std::string_view input);
  std::vector<std::string> (*seeds)();  // `run` accepts each.
};

extern const Target kDumps;
extern const Target kHostLists;
extern const Target kMapFiles;

// Divides an input into several files or messages, so that one can grow and leave the next whole.
inline constexpr std::string_view kNextPiece = "\n=next=\n";
std::vector<std::string_view> Pieces(std::string_view input);
std::string Joined(const std::vector<std::string>& pieces);

// Aborts, and prints `property`, unless it `holds`.
void Require(bool holds, std::string_view property);

// Returns whether a reader accepted its input. If not, requires that the error is printable text.
bool Accepted(const absl::Status& status);

// Whether discovery could have produced the fabric: each cable is up at both ends or at neither, an
// absent node has no cable up, and no GUID is used twice. Any other saved map is only required not
// to cause a crash.
bool IsCoherent(const Fabric& fabric);

// Does what mapctl does with a fabric and its routes, and checks the results against each other.
void Exercise(const Fabric& fabric, const Routes& routes);

// Returns a few elements of `all`, including the first and the last, so that a large input stays
// quick.
template <typename Items>
auto Some(const Items& all) {
  constexpr std::size_t kMaxSamples = 4;
  std::vector<const typename Items::value_type*> some;
  const std::size_t count = std::min(all.size(), kMaxSamples);
  some.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    some.push_back(&all[i == 0 ? 0 : i * (all.size() - 1) / (count - 1)]);
  }
  return some;
}

}  // namespace mapperd::fuzz
