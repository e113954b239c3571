#include "core/formats/name_map.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "core/formats/lines.h"
#include "core/util/status_macros.h"

namespace mapperd {
namespace {

std::optional<Guid> ParseGuid(std::string_view word) {
  Fields fields(word);
  // OpenSM parses a GUID as strtoull does, so digits with no leading zero are decimal.
  const bool decimal = !word.starts_with('0') && std::ranges::all_of(word, absl::ascii_isdigit);
  if (!fields.Take("H-") && !fields.Take("S-")) fields.Take("R-");
  // Without a prefix, a short word such as "face" is more likely a name than a GUID.
  if (fields.rest() == word && !decimal && !word.starts_with('0') && word.size() < 13) return {};
  std::uint64_t value = 0;
  const bool read = decimal ? fields.Number(value) : fields.Hex(value);
  return read && fields.rest().empty() ? std::optional(Guid{value}) : std::nullopt;
}

// Returns an empty name if there is none, or if anything but a comment follows it.
std::string_view ParseName(std::string_view text) {
  using Quotes = std::pair<std::string_view, std::string_view>;
  for (const auto& [open, close] : {Quotes("\"", "\""), Quotes("“", "”")}) {
    if (!text.starts_with(open)) continue;
    const std::size_t end = text.find(close, open.size());
    if (end == std::string_view::npos) return {};
    const std::string_view after = Trim(text.substr(end + close.size()));
    if (!after.empty() && !after.starts_with('#')) return {};
    return Trim(text.substr(open.size(), end - open.size()));
  }
  return Trim(text.substr(0, text.find('#')));
}

}  // namespace

absl::StatusOr<NameMap> ParseNameMap(std::string_view name, std::string_view text) {
  NameMap names;
  RETURN_IF_ERROR(ReadLines(name, text, kMaxNameMapBytes, [&](const Line& line) {
    if (line.text.starts_with('#')) return absl::OkStatus();
    const std::string_view word = Fields(line.text.substr(0, line.text.find('"'))).Word();
    const std::optional<Guid> guid = ParseGuid(word);
    const std::string_view mapped = ParseName(Trim(line.text.substr(word.size())));
    if (!guid || mapped.empty()) return line.Damaged("0xGUID \"name\"");
    names.try_emplace(*guid, mapped);
    return absl::OkStatus();
  }));
  return names;
}

Fabric WithNames(const Fabric& fabric, const NameMap& names) {
  std::vector<Node> nodes(fabric.nodes().begin(), fabric.nodes().end());
  for (Node& node : nodes) {
    auto found = names.find(node.guid);
    for (const Port& port : node.ports) {
      // A port GUID that is also some node's GUID names that node, not this port's.
      if (found != names.end() || port.guid == Guid{} || fabric.Find(port.guid)) continue;
      found = names.find(port.guid);
    }
    if (found != names.end()) node.mapped_name = found->second;
  }
  return Fabric(std::move(nodes), {fabric.managers().begin(), fabric.managers().end()});
}

}  // namespace mapperd
