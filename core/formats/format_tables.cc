// FormatTables(): writes routes as LFTs, in the format of OpenSM or of ibroute.
#include <algorithm>
#include <array>

#include "core/formats/tables.h"
#include "core/util/check.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// OpenSM reads 1,022 bytes of a line at once, and would take the rest for a new line.
constexpr std::size_t kMaxNameBytes = 256;

std::string ShortName(const Node& node) { return DisplayName(node).substr(0, kMaxNameBytes); }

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

std::string Heading(const Node& node, int top, TableForm form) {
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

std::string FormatTables(const Fabric& fabric, const Routes& routes, TableForm form) {
  MAPPERD_CHECK(IsAligned(routes, fabric));
  std::vector<Lid> lids = LidsOf(fabric, routes.destinations);
  if (form == TableForm::kOpenSm) lids = WithSubstituteLids(fabric, routes, std::move(lids));
  std::vector<EntryText> entries;
  std::size_t table_bytes = 2 * kMaxNameBytes;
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
    text += Heading(node, top, form);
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
