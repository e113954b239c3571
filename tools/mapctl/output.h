// What mapctl writes. If standard output is a closed pipe the program ends quietly, by SIGPIPE; any
// other failure to write it ends the program with a message and status 1.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fmt/core.h"
#include "mapperd/fabric/ids.h"
#include "tools/mapctl/json.h"

namespace mapperd::mapctl {

void PrintRaw(std::string_view text);  // As it is, and flushed.
void PrintJson(const Json& json);

// One line, in which nothing can steer a terminal.
void PrintLine(std::string_view line = "");
template <typename First, typename... Rest>
void PrintLine(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest) {
  PrintLine(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...));
}

// "mapctl: MESSAGE" on standard error, likewise made safe.
void Remark(std::string_view message);

// Rows of cells, aligned by the width that they take on a terminal. Cells may hold any bytes.
class TextTable {
 public:
  template <typename... Cells>
  void Add(const Cells&... cells) {
    AddRow({fmt::format("{}", cells)...});
  }
  std::string Text() const;
  void Print() const { PrintRaw(Text()); }

 private:
  void AddRow(std::vector<std::string> cells);

  std::vector<std::vector<std::string>> rows_;
};

std::string LocalTime(Time time);  // "2026-03-01 14:07:09", or "never".
std::string Counted(std::uint64_t count, std::string_view one, std::string_view many = "");

}  // namespace mapperd::mapctl
