#include "core/formats/lines.h"

#include <iconv.h>

#include <algorithm>

#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
constexpr std::size_t kQuotedBytes = 100;

// The length of the space at the front of `text`, or 0.
std::size_t SpaceLength(std::string_view text) {
  if (text.starts_with(' ') || text.starts_with('\t')) return 1;
  return text.starts_with(kNoBreakSpace) ? kNoBreakSpace.size() : 0;
}

std::string_view TrimFront(std::string_view text) {
  while (const std::size_t length = SpaceLength(text)) text.remove_prefix(length);
  return text;
}

constexpr std::string_view kControlSequence = "\x1b[";

// Drops a terminal's control sequences, such as colours. Each has numeric parameters and one final
// byte.
std::string WithoutControls(std::string_view text) {
  std::string plain(text);
  for (std::size_t at = 0; (at = plain.find(kControlSequence, at)) != std::string::npos;) {
    const std::size_t last = plain.find_first_not_of("0123456789;:?", at + kControlSequence.size());
    plain.erase(at, last == std::string::npos ? last : last + 1 - at);
  }
  return plain;
}

bool FromUtf16(std::string_view text, std::string& utf8) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return false;
  utf8.resize(text.size() / 2 * 3);
  char* in = const_cast<char*>(text.data());
  char* out = utf8.data();
  std::size_t in_left = text.size();
  std::size_t out_left = utf8.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  utf8.resize(utf8.size() - out_left);
  return in_left == 0;
}

}  // namespace

absl::Status Line::Error(std::string_view cause) const {
  return absl::InvalidArgumentError(fmt::format("{}:{}: {}", Printable(file), number, cause));
}

absl::Status Line::Damaged(std::string_view what) const {
  return Error(fmt::format("cannot read this as {}: {}{}", what,
                           Printable(text.substr(0, kQuotedBytes)),
                           text.size() > kQuotedBytes ? "..." : ""));
}

absl::Status Line::TooMany(std::size_t limit, std::string_view things) const {
  return Error(fmt::format("more than the limit of {} {}", limit, things));
}

absl::Status ReadLines(std::string_view file, std::string_view text, std::size_t max_bytes,
                       absl::FunctionRef<absl::Status(const Line&)> read) {
  if (text.size() > max_bytes) {
    return absl::OutOfRangeError(
        fmt::format("{} is larger than the limit of {} MiB", Printable(file), max_bytes >> 20));
  }
  Line line{.file = file, .number = 1};
  std::string utf8;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    if (!FromUtf16(text, utf8)) {
      line.number += static_cast<int>(std::ranges::count(utf8, '\n'));
      return line.Error("the UTF-16 text is damaged or cut short");
    }
    text = utf8;
  }
  // A terminal log has carriage returns that end no line. So they count toward line numbers only if
  // the text has no newline.
  const char counted = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  while (!text.empty()) {
    const std::string_view window = text.substr(0, kMaxLineBytes + 1);
    const std::size_t length =
        std::ranges::find_if(window, [](char c) { return c == '\n' || c == '\r'; }) -
        window.begin();
    if (length > kMaxLineBytes) {
      return line.Error(
          fmt::format("the line is longer than the limit of {} bytes", kMaxLineBytes));
    }
    line.text = text.substr(0, length);
    std::string plain;
    if (line.text.find(kControlSequence) != std::string_view::npos) {
      plain = WithoutControls(line.text);
      line.text = plain;
    }
    // Concatenated files have a byte order mark at the start of each.
    if (line.text.starts_with(kUtf8Mark)) line.text.remove_prefix(kUtf8Mark.size());
    line.text = Trim(line.text);
    if (!line.text.empty()) RETURN_IF_ERROR(read(line));
    if (length == text.size()) break;
    line.number += text[length] == counted;
    text.remove_prefix(length + 1);
  }
  return absl::OkStatus();
}

std::string_view Trim(std::string_view text) {
  text = TrimFront(text);
  while (text.ends_with(' ') || text.ends_with('\t') || text.ends_with(kNoBreakSpace)) {
    text.remove_suffix(text.ends_with(kNoBreakSpace) ? kNoBreakSpace.size() : 1);
  }
  return text;
}

bool Fields::Skip(std::size_t bytes) {
  rest_ = TrimFront(rest_.substr(bytes));
  return true;
}

bool Fields::Hex(std::uint64_t& value) {
  Fields digits = *this;
  if (rest_.starts_with("0x") || rest_.starts_with("0X")) digits.rest_.remove_prefix(2);
  if (!digits.Number(value, 16)) return false;
  *this = digits;
  return true;
}

std::string_view Fields::Word() {
  std::size_t length = 0;
  while (length < rest_.size() && SpaceLength(rest_.substr(length)) == 0) ++length;
  const std::string_view word = rest_.substr(0, length);
  Skip(length);
  return word;
}

bool Fields::Quoted(char quote, std::string_view& value) {
  const std::size_t last = rest_.rfind(quote);
  if (!rest_.starts_with(quote) || last == 0) return false;
  value = rest_.substr(1, last - 1);
  return Skip(last + 1);
}

}  // namespace mapperd
