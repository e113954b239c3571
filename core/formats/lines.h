// What the readers of text formats share: a file's lines, and the fields of one line.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace mapperd {

inline constexpr std::size_t kMaxLineBytes = 4096;

struct Line {
  std::string_view file;
  int number = 0;
  std::string_view text;  // Not empty, and with no space around it.

  // "FILE:NUMBER: cause".
  absl::Status Error(std::string_view cause) const;
  // The same, for a line that should be `what` and cannot be read. Quotes the line.
  absl::Status Damaged(std::string_view what) const;
};

// Calls `read` for each line that is not blank, until it fails. `text` is bytes, or UTF-8 or UTF-16
// behind a byte order mark, with any line ends and colour codes. Refuses more than `max_bytes`, and
// a line of more than kMaxLineBytes. A line's text is valid only during the call.
absl::Status ReadLines(std::string_view file, std::string_view text, std::size_t max_bytes,
                       absl::FunctionRef<absl::Status(const Line&)> read);

// `text` without the spaces, tabs and no-break spaces around it.
std::string_view Trim(std::string_view text);

// Takes fields from the front of a text. Space between fields is optional, since terminals drop
// tabs. A call that returns false takes nothing.
class Fields {
 public:
  explicit Fields(std::string_view text) : rest_(Trim(text)) {}

  std::string_view rest() const { return rest_; }

  bool Take(std::string_view literal) { return rest_.starts_with(literal) && Skip(literal.size()); }
  template <typename T>
  bool Number(T& value, int base = 10) {
    const auto [end, error] =
        std::from_chars(rest_.data(), rest_.data() + rest_.size(), value, base);
    return error == std::errc() && Skip(end - rest_.data());
  }
  // Hexadecimal digits, after an optional "0x".
  bool Hex(std::uint64_t& value);
  // Everything up to the next space; empty at the end.
  std::string_view Word();
  // From the quote at the front to the last one of the text, so `value` may itself hold quotes.
  bool Quoted(char quote, std::string_view& value);

 private:
  bool Skip(std::size_t bytes);

  std::string_view rest_;
};

}  // namespace mapperd
