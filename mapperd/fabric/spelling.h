// Suggestions for a misspelt word.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"

namespace mapperd {

// The first of `names` that the fewest insertions, deletions and replacements turn `typed` into,
// whatever the letter case, if those are few enough for a slip.
inline std::optional<std::string_view> Nearest(std::string_view typed,
                                               std::span<const std::string_view> names) {
  std::optional<std::string_view> nearest;
  std::size_t to_beat = std::min<std::size_t>(typed.size() / 2, 3) + 1;
  for (const std::string_view name : names) {
    std::vector<std::size_t> edits(name.size() + 1);  // To make each prefix of `name`.
    std::iota(edits.begin(), edits.end(), 0);
    for (const char letter : typed) {
      std::size_t before = edits[0]++;
      for (std::size_t i = 0; i < name.size(); ++i) {
        const bool differs = absl::ascii_tolower(letter) != absl::ascii_tolower(name[i]);
        before = std::exchange(edits[i + 1],
                               std::min({edits[i] + 1, edits[i + 1] + 1, before + differs}));
      }
    }
    if (edits.back() < to_beat) {
      to_beat = edits.back();
      nearest = name;
    }
  }
  return nearest;
}

}  // namespace mapperd
