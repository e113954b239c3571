#include "tools/mapctl/output.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/time/time.h"
#include "fmt/format.h"
#include "mapperd/fabric/fabric.h"

namespace mapperd::mapctl {
namespace {

// fmt pads by terminal columns, so the padding that it adds tells how many `text` takes.
std::size_t Columns(std::string_view text) {
  return text.size() - (fmt::formatted_size("{:{}}", text, text.size()) - text.size());
}

}  // namespace

void PrintRaw(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return;
  }
  if (errno != EPIPE) Remark(fmt::format("cannot write the output: {}", std::strerror(errno)));
  std::_Exit(1);
}

void PrintJson(const Json& json) { PrintRaw(ToString(json) + '\n'); }

void PrintLine(std::string_view line) { PrintRaw(Printable(line) + '\n'); }

void Remark(std::string_view message) {
  std::fputs(fmt::format("mapctl: {}\n", Printable(message)).c_str(), stderr);
}

void TextTable::AddRow(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = Printable(cell);
  rows_.push_back(std::move(cells));
}

std::string TextTable::Text() const {
  std::vector<std::size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Columns(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i)
      line += fmt::format("{:{}}", row[i], widths[i] + 2);
    absl::StripTrailingAsciiWhitespace(&line);
    text += line + '\n';
  }
  return text;
}

std::string LocalTime(Time time) {
  if (time == Time{}) return "never";
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromChrono(time), absl::LocalTimeZone());
}

std::string Counted(std::uint64_t count, std::string_view one, std::string_view many) {
  if (count == 1) return fmt::format("1 {}", one);
  return many.empty() ? fmt::format("{} {}s", count, one) : fmt::format("{} {}", count, many);
}

}  // namespace mapperd::mapctl
