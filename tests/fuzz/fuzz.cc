#include "tests/fuzz/fuzz.h"

#include <cstdio>
#include <cstdlib>

#include "core/util/printable.h"
#include "fmt/format.h"

namespace mapperd::fuzz {

std::vector<std::string_view> Pieces(std::string_view input) {
  std::vector<std::string_view> pieces;
  for (std::size_t end = 0; (end = input.find(kNextPiece)) != std::string_view::npos;) {
    pieces.push_back(input.substr(0, end));
    input.remove_prefix(end + kNextPiece.size());
  }
  pieces.push_back(input);
  return pieces;
}

std::string Joined(const std::vector<std::string>& pieces) {
  return fmt::to_string(fmt::join(pieces, kNextPiece));
}

void Require(bool holds, std::string_view property) {
  if (holds) return;
  fmt::print(stderr, "violated property: {}\n", property);
  std::abort();
}

bool Accepted(const absl::Status& status) {
  const std::string message(status.message());
  Require(status.ok() || (!message.empty() && Printable(message) == message),
          "an error is printable text");
  return status.ok();
}

}  // namespace mapperd::fuzz
