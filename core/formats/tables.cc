#include "core/formats/tables.h"

#include <algorithm>
#include <array>
#include <functional>

#include "core/formats/dump.h"
#include "core/formats/lines.h"
#include "core/util/check.h"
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
    if (entries_ > kMaxTableEntries) return line.TooMany(kMaxTableEntries, "entries");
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
    if (added && tables_.size() == kMaxDumpNodes) return heading.TooMany(kMaxDumpNodes, "tables");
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

// OpenSM reads 1,022 bytes of a line at once, and would take the rest for a new line.
constexpr std::size_t kMaxTableNameBytes = 256;

std::string ShortName(const Node& node) { return DisplayName(node).substr(0, kMaxTableNameBytes); }

// OpenSM finds a destination's port by its GUID, and takes the offset from the low bits of the LID.
// So a port's LIDs must be one aligned run. Where they are not, this substitutes the lowest free
// run.
std::vector<Lid> WithSubstituteLids(const Fabric& fabric, const Routes& routes,
                                    std::vector<Lid> lids) {
  std::vector<bool> taken(kMaxLid + 1);
  for (const Lid lid : lids) taken[Raw(lid)] = true;
  std::array<int, 8> next{};  // For each LMC, the last run that was tried.
  for (std::size_t first = 0; first < lids.size();) {
    const EndPort& end = *fabric.FindEndPort(routes.destinations[first].port);
    const int count = 1 << end.lmc;
    const std::span run = std::span(lids).subspan(first, count);
    first += count;
    if (Raw(run[0]) % count == 0 && std::ranges::count(run, Lid{}) == 0) continue;
    // If OpenSM cannot find the GUID it uses the LID itself, so an absent port gets no substitute.
    std::ranges::fill(run, Lid{});
    if (!end.present) continue;
    int& base = next.at(end.lmc);
    do {
      base += count;
    } while (base <= kMaxLid &&
             std::count(taken.begin() + base, taken.begin() + base + count, true));
    for (int offset = 0; offset < count && base <= kMaxLid; ++offset) {
      run[offset] = static_cast<Lid>(base + offset);
      taken[base + offset] = true;
    }
  }
  return lids;
}

// A destination's line, which is the same in every table but for the port.
struct EntryText {
  Lid lid;
  const Entries* ports;
  std::string before;
  std::string after;
};

std::string Remark(const Fabric& fabric, Destination destination, TableForm form) {
  const std::string guid = ToString(destination.port);
  if (form == TableForm::kOpenSm) return fmt::format(" # portguid {}\n", guid);
  const EndPort& end = *fabric.FindEndPort(destination.port);
  if (destination.offset > 0) {
    return fmt::format(" : (path #{} out of {}: portguid {})\n", destination.offset + 1,
                       1 << end.lmc, guid);
  }
  constexpr std::array kKinds = {"Channel Adapter", "Switch", "Router"};
  const Node& node = *fabric.Find(end.id.node);
  return fmt::format(" : ({} portguid {}: '{}')\n", kKinds[Raw(node.kind)], guid, ShortName(node));
}

std::string TableHeading(const Node& node, int top, TableForm form) {
  const std::string of =
      fmt::format("of switch Lid {} guid {}", Raw(node.ports[0].lid), ToString(node.guid));
  if (form == TableForm::kOpenSm) {
    return fmt::format("Unicast lids [0-{}] {} ('{}'):\n", top, of, ShortName(node));
  }
  return fmt::format(
      "Unicast lids [0x0-{:#x}] {} ({}):\n  Lid  Out   Destination\n       Port     Info \n", top,
      of, ShortName(node));
}

}  // namespace

absl::StatusOr<std::vector<Table>> ParseTables(std::string_view name, std::string_view text) {
  TablesReader reader(name);
  RETURN_IF_ERROR(
      ReadLines(name, text, kMaxTablesBytes, std::bind_front(&TablesReader::Read, &reader)));
  return std::move(reader).Finish();
}

std::string FormatTables(const Fabric& fabric, const Routes& routes, TableForm form) {
  MAPPERD_CHECK(IsAligned(routes, fabric));
  std::vector<Lid> lids = LidsOf(fabric, routes.destinations);
  if (form == TableForm::kOpenSm) lids = WithSubstituteLids(fabric, routes, std::move(lids));
  std::vector<EntryText> entries;
  std::size_t table_bytes = 2 * kMaxTableNameBytes;
  for (std::size_t i = 0; i < lids.size(); ++i) {
    if (lids[i] == Lid{}) continue;
    entries.push_back({lids[i], routes.columns[i].get(), fmt::format("{:#06x} ", Raw(lids[i])),
                       Remark(fabric, routes.destinations[i], form)});
    table_bytes += entries.back().before.size() + 3 + entries.back().after.size();
  }
  std::ranges::sort(entries, {}, &EntryText::lid);
  std::array<std::string, 256> ports;
  for (std::size_t port = 0; port < ports.size(); ++port) ports[port] = fmt::format("{:03}", port);

  std::string text;
  text.reserve(table_bytes * routes.switches.size());
  for (Row row = 0; row < routes.switches.size(); ++row) {
    const Node& node = fabric.SwitchAt(row);
    if (node.absent_since) continue;
    const auto routed = [&](const EntryText& entry) { return (*entry.ports)[row] != kNoRoute; };
    const auto last = std::find_if(entries.rbegin(), entries.rend(), routed);
    // An unread table gets the highest top LID and no last line, so that it reads back as cut
    // short.
    const bool unread = std::ranges::binary_search(routes.unread, node.guid);
    const int top = unread ? kMaxLid : last == entries.rend() ? 1 : Raw(last->lid);
    text += TableHeading(node, top, form);
    int count = 0;
    for (const EntryText& entry : entries) {
      if (!routed(entry)) continue;
      text.append(entry.before).append(ports[Raw((*entry.ports)[row])]).append(entry.after);
      ++count;
    }
    if (unread) continue;
    text += form == TableForm::kOpenSm ? fmt::format("{} lids dumped\n", top)
                                       : fmt::format("{} valid lids dumped \n", count);
  }
  return text;
}

}  // namespace mapperd
