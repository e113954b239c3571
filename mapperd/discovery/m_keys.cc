#include "mapperd/discovery/m_keys.h"

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace mapperd {
namespace {

using Fields = std::vector<absl::string_view>;

// Calls `visit` with the fields of each line that has exactly `count`.
template <typename Visit>
void ForEachRecord(std::string_view text, std::size_t count, Visit visit) {
  for (const absl::string_view line :
       absl::StrSplit(absl::string_view(text.data(), text.size()), '\n', absl::SkipEmpty())) {
    const Fields fields = absl::StrSplit(line, absl::ByAnyChar(" \t\r:"), absl::SkipEmpty());
    if (fields.size() == count) visit(fields);
  }
}

}  // namespace

void MKeys::SetKeys(std::string_view guid2mkey) {
  keys_.clear();
  ForEachRecord(guid2mkey, 2, [this](const Fields& fields) {
    std::uint64_t port = 0;
    std::uint64_t key = 0;
    if (absl::SimpleHexAtoi(fields[0], &port) && absl::SimpleHexAtoi(fields[1], &key) && key != 0) {
      keys_[Guid{port}] = key;
    }
  });
}

void MKeys::SetNeighbors(std::string_view neighbors) {
  neighbors_.clear();
  ForEachRecord(neighbors, 4, [this](const Fields& fields) {
    std::uint64_t near = 0;
    std::uint32_t number = 0;
    std::uint64_t far = 0;
    if (absl::SimpleHexAtoi(fields[0], &near) && absl::SimpleAtoi(fields[1], &number) &&
        number <= kMaxPorts && absl::SimpleHexAtoi(fields[2], &far)) {
      neighbors_[PortId{Guid{near}, static_cast<PortNum>(number)}] = Guid{far};
    }
  });
}

std::optional<std::uint64_t> MKeys::For(Guid origin, const DirectedRoute& route) const {
  if (keys_.empty()) return std::nullopt;
  Guid at = origin;
  for (const PortNum exit : route) {
    const auto next = neighbors_.find(PortId{at, exit});
    if (next == neighbors_.end()) return std::nullopt;
    at = next->second;
  }
  const auto key = keys_.find(at);
  return key == keys_.end() ? std::nullopt : std::optional(key->second);
}

}  // namespace mapperd
