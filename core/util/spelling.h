// Suggestions for a misspelt word.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"

namespace mapperd {
namespace spelling {

// The fewest insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`.
inline std::size_t Edits(std::string_view a, std::string_view b) {
  // Three rows of the edit-distance table. `row` holds the distance from the current prefix of `a`
  // to each prefix of `b`. `last` and `second_last` are the two rows before it.
  std::vector<std::size_t> row(b.size() + 1), last(row), second_last(row);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 0; i < a.size(); ++i) {
    second_last.swap(last);
    last.swap(row);
    row[0] = i + 1;
    for (std::size_t j = 0; j < b.size(); ++j) {
      row[j + 1] = std::min({row[j] + 1, last[j + 1] + 1, last[j] + (a[i] != b[j])});
      if (i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j]) {
        row[j + 1] = std::min(row[j + 1], second_last[j - 1] + 1);
      }
    }
  }
  return row.back();
}

// Removes the leading zeros of each number: "node007" becomes "node7".
inline std::string Unpadded(std::string_view name) {
  std::string unpadded;
  for (const char letter : name) {
    const std::size_t size = unpadded.size();
    const bool after_leading_zero =
        unpadded.ends_with('0') && (size == 1 || !absl::ascii_isdigit(unpadded[size - 2]));
    if (after_leading_zero && absl::ascii_isdigit(letter)) unpadded.pop_back();
    unpadded += letter;
  }
  return unpadded;
}

}  // namespace spelling

// The name in `names` that `typed` is most likely a misspelling of, ignoring letter case. In order
// of preference, that is a name that differs only in leading zeros, a name one edit away, the only
// name that starts with `typed`, or the first name with the fewest edits if those are few.
inline std::optional<std::string_view> Nearest(std::string_view typed,
                                               std::span<const std::string_view> names) {
  const std::string word = absl::AsciiStrToLower(std::string(typed));
  const std::string unpadded = spelling::Unpadded(word);
  std::optional<std::string_view> nearest;
  std::vector<std::string_view> longer;
  std::size_t to_beat = std::min<std::size_t>(word.size() / 2, 3) + 1;
  for (const std::string_view name : names) {
    const std::string lower = absl::AsciiStrToLower(std::string(name));
    if (spelling::Unpadded(lower) == unpadded) return name;
    if (word.size() > 2 && lower.starts_with(word)) longer.push_back(name);
    if (word.size() >= lower.size() + to_beat) continue;
    if (const std::size_t edits = spelling::Edits(word, lower); edits < to_beat) {
      to_beat = edits;
      nearest = name;
    }
  }
  const bool is_one_edit = nearest && to_beat == 1;
  return longer.size() == 1 && !is_one_edit ? longer[0] : nearest;
}

// Returns "; did you mean NAME?" for the end of a message, or "" if no name is close. `names` is
// any range of strings.
template <typename Names>
std::string DidYouMean(std::string_view typed, const Names& names) {
  const auto nearest = Nearest(typed, std::vector<std::string_view>(names.begin(), names.end()));
  return nearest ? "; did you mean " + std::string(*nearest) + '?' : "";
}

}  // namespace mapperd
