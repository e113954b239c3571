// What the parsers of text formats share: splitting a file into lines, and a line into fields.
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
  // Like Error(), for a line that should be `what` but cannot be parsed. Quotes the line.
  absl::Status Damaged(std::string_view what) const;
  // Like Error(), for a line that takes the file past its limit of `things`, such as "ports".
  absl::Status TooMany(std::size_t limit, std::string_view things) const;
};

// Calls `read` for each line that is not blank, and stops at its first error. `text` is plain
// bytes, or UTF-8 or UTF-16 with a byte order mark. Any kind of line end is accepted, and colour
// codes are dropped. A text of more than `max_bytes`, or a line of more than kMaxLineBytes, is an
// error. A line's text is valid only during the call.
absl::Status ReadLines(std::string_view file, std::string_view text, std::size_t max_bytes,
                       absl::FunctionRef<absl::Status(const Line&)> read);

// `text` without the spaces, tabs and no-break spaces around it.
std::string_view Trim(std::string_view text);

// Consumes fields from the front of a text. Space between fields is optional, since terminals drop
// tabs. A call that returns false consumes nothing.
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
  // The text between the quote at the front and the last quote, so `value` may itself hold quotes.
  bool Quoted(char quote, std::string_view& value);

 private:
  bool Skip(std::size_t bytes);

  std::string_view rest_;
};

}  // namespace mapperd
