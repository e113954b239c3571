#include "tools/mapctl/prove/show.h"

#include <algorithm>

#include "fmt/format.h"
#include "tools/mapctl/output.h"

namespace mapperd::prove {
namespace {

using enum Network;
using mapctl::Json;

struct Wording {
  const char* key;
  const char* headline;
  mapctl::ExitCode exit_code;
};

// In the order of Conclusion.
constexpr Wording kWordings[] = {{"fabric", "On the fabric", mapctl::ExitCode::kOk},
                                 {"ethernet", "Not on the fabric", mapctl::ExitCode::kFinding},
                                 {"unproven", "Not proven", mapctl::ExitCode::kUnproven}};

Json BytesJson(const HostTraffic& row, bool has_evidence) {
  const auto cell = [&](Network network) -> Json {
    if (!has_evidence) return {};
    return Json{{"bytes", row.own[network] + row.shared[network]},
                {"shared_bytes", row.shared[network]}};
  };
  return {{"rdma", cell(kRdma)}, {"ipoib", cell(kIpoib)}, {"ethernet", cell(kEthernet)}};
}

Json RowJson(const HostTraffic& row) {
  return mapctl::With(JSON_OF(row, host, notes, gaps), BytesJson(row, row.HasEvidence()));
}

void AddRow(mapctl::TextTable& table, const HostTraffic& row) {
  std::vector<std::string> remarks(row.gaps.begin(), row.gaps.end());
  remarks.insert(remarks.end(), row.notes.begin(), row.notes.end());
  const std::string notes = fmt::format("{}", fmt::join(remarks, "; "));
  const auto cell = [&](Network network) {
    return FormatBytes(row.own[network] + row.shared[network]) +
           (row.shared[network] > 0 ? " (shared)" : "");
  };
  if (row.HasEvidence()) {
    table.Add(row.host, cell(kRdma), cell(kIpoib), cell(kEthernet), notes);
  } else {
    table.Add(row.host, "no evidence", "", "", notes);
  }
}

}  // namespace

mapctl::ExitCode ExitCodeOf(const Proof& proof) {
  return kWordings[Raw(proof.conclusion)].exit_code;
}

std::string ToText(const Proof& proof, bool json) {
  const Wording& wording = kWordings[Raw(proof.conclusion)];
  const bool has_total = std::ranges::any_of(proof.rows, &HostTraffic::HasEvidence);
  if (json) {
    return mapctl::FormatJson({{"verdict", wording.key},
                               {"reason", proof.reason},
                               {"hosts", mapctl::ArrayOf(proof.rows, RowJson)},
                               {"total", BytesJson(proof.total, has_total)}});
  }
  mapctl::TextTable table;
  table.Add("HOST", "RDMA", "IPOIB", "ETHERNET", "NOTES");
  for (const HostTraffic& row : proof.rows) AddRow(table, row);
  if (has_total && proof.rows.size() > 1) AddRow(table, proof.total);
  return fmt::format("{}{}: {}.\n", table.Text(), wording.headline, proof.reason);
}

}  // namespace mapperd::prove
