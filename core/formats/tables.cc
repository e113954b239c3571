#include "core/formats/tables.h"

#include <functional>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "core/formats/dump.h"
#include "core/formats/lines.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// A table whose lines are still being read.
struct OpenTable {
  Table table;
  int line = 0;
  bool from_ibroute = false;  // Otherwise from OpenSM.
  std::uint64_t top = 0;      // The top LID in its heading.
  std::uint64_t entries = 0;
  bool garbled = false;

  bool ReachedTop() const { return table.by_lid.size() == top + 1; }
};

class TablesReader {
 public:
  explicit TablesReader(std::string_view file) : file_(file) {}

  absl::Status Read(const Line& line) {
    Fields fields(line.text);
    if (line.text.starts_with("0x")) return in_multicast_ ? absl::OkStatus() : ReadEntry(line);
    if (fields.Take("Unicast") && fields.Take("lids")) return ReadHeading(line, fields);
    if (fields.Take("Multicast") && fields.Take("mlids")) {
      in_multicast_ = true;
      return Close(std::nullopt);
    }
    if (std::uint64_t count = 0; fields.Number(count)) {
      fields.Take("valid");
      if (fields.Take("lids") && fields.Take("dumped")) return Close(count);
    }
    const bool like_entry = line.text.find(" portguid 0x") != std::string_view::npos;
    return like_entry && !line.text.starts_with('#') ? line.Damaged("a table's entry")
                                                     : absl::OkStatus();
  }

  absl::StatusOr<std::vector<Table>> Finish() && {
    RETURN_IF_ERROR(Close(std::nullopt));
    return std::move(tables_);
  }

 private:
  // "[0x0-0x6a] of switch Lid 60 guid 0x00066a00e30076ab (name):", where OpenSM has "[0-106]".
  absl::Status ReadHeading(const Line& line, Fields fields) {
    RETURN_IF_ERROR(Close(std::nullopt));
    in_multicast_ = false;
    OpenTable open{.line = line.number};
    bool read = fields.Take("[");
    open.from_ibroute = fields.rest().starts_with("0x");
    const auto take_lid = [&](std::uint64_t& lid) {
      return (open.from_ibroute ? fields.Hex(lid) : fields.Number(lid)) && lid <= kMaxLid;
    };
    std::uint64_t first = 0;
    std::uint64_t guid = 0;
    read = read && take_lid(first) && fields.Take("-") && take_lid(open.top) && fields.Take("]");
    while (!fields.rest().empty() && fields.Word() != "guid") continue;
    if (!read || !fields.Hex(guid) || !fields.Take("(")) return line.Damaged("a table's heading");
    open.table = {.node = Guid{guid}, .complete = first <= 1};
    open_ = std::move(open);
    return absl::OkStatus();
  }

  // "0x0003 013", and then words about the destination.
  absl::Status ReadEntry(const Line& line) {
    Fields fields(line.text);
    std::uint64_t lid = 0;
    std::uint8_t port = 0;
    const bool has_lid = fields.Hex(lid) && lid <= kMaxLid;
    const std::string_view digits = fields.Word();  // Three digits, unless the line was cut off.
    Fields number(digits);
    if (!has_lid || digits.size() != 3 || !number.Number(port) || !number.rest().empty()) {
      return line.Damaged("a table's entry");
    }
    if (!open_) return line.Error("an entry comes outside any table: its heading is missing");
    // LIDs must ascend. If a LID is repeated, there is no telling which of its lines is right.
    Entries& by_lid = open_->table.by_lid;
    if (lid < by_lid.size()) by_lid[lid] = kNoRoute;
    open_->garbled |= lid < by_lid.size() || lid > open_->top;
    if (open_->garbled) return absl::OkStatus();
    entries_ += lid + 1 - by_lid.size();
    if (entries_ > kMaxTableEntries) {
      return line.Error(fmt::format("more than the limit of {} entries", kMaxTableEntries));
    }
    by_lid.resize(lid + 1, kNoRoute);
    by_lid[lid] = PortNum{port};
    ++open_->entries;
    return absl::OkStatus();
  }

  // Ends the open table. `count` is the number in the table's last line, if it has one.
  absl::Status Close(std::optional<std::uint64_t> count) {
    if (!open_) return absl::OkStatus();
    OpenTable open = *std::exchange(open_, std::nullopt);
    // ibroute omits the last block if the top LID is the first LID of that block.
    const bool top_unread = open.from_ibroute && open.top % kLidsPerBlock == 0;
    const bool counted = !count || !open.from_ibroute || count == open.entries;
    Table& table = open.table;
    table.complete &= !open.garbled && counted && (open.ReachedTop() || (count && !top_unread));

    const Line heading{file_, open.line};
    const auto [at, added] = index_.emplace(table.node, tables_.size());
    if (added && tables_.size() == kMaxDumpNodes) {
      return heading.Error(fmt::format("more than the limit of {} tables", kMaxDumpNodes));
    }
    if (added) {
      tables_.push_back(std::move(table));
    } else if (Table& first = tables_[at->second]; IsFuller(table, first)) {
      first = std::move(table);
    } else if (Contradict(table, first)) {
      return heading.Error(
          fmt::format("the table of {} is given twice, and differently", ToString(table.node)));
    }
    return absl::OkStatus();
  }

  std::string_view file_;
  bool in_multicast_ = false;
  std::optional<OpenTable> open_;
  std::vector<Table> tables_;
  absl::flat_hash_map<Guid, std::size_t> index_;
  std::size_t entries_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Table>> ParseTables(std::string_view name, std::string_view text) {
  TablesReader reader(name);
  RETURN_IF_ERROR(
      ReadLines(name, text, kMaxTablesBytes, std::bind_front(&TablesReader::Read, &reader)));
  return std::move(reader).Finish();
}

}  // namespace mapperd
