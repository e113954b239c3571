#include "tools/mapctl/prove/show.h"

#include <algorithm>

#include "fmt/format.h"
#include "tools/mapctl/output.h"

namespace mapperd::prove {
namespace {

using enum Network;
using mapctl::Json;

struct Ending {
  const char* key;
  const char* headline;
  mapctl::Verdict verdict;
};

Ending EndingOf(Finding finding) {
  if (finding == Finding::kFabric) return {"fabric", "On the fabric", mapctl::Verdict::kFine};
  if (finding == Finding::kEthernet) {
    return {"ethernet", "Not on the fabric", mapctl::Verdict::kFinding};
  }
  return {"unproven", "Not proven", mapctl::Verdict::kUnproven};
}

Json BytesJson(const Row& row, bool has_evidence) {
  const auto cell = [&](Network network) -> Json {
    if (!has_evidence) return {};
    return Json{{"bytes", row.own[network] + row.shared[network]},
                {"shared_bytes", row.shared[network]}};
  };
  return {{"rdma", cell(kRdma)}, {"ipoib", cell(kIpoib)}, {"ethernet", cell(kEthernet)}};
}

Json RowJson(const Row& row) {
  Json object = BytesJson(row, row.HasEvidence());
  object.update({{"host", row.host}, {"notes", row.notes}, {"gaps", row.gaps}});
  return object;
}

void AddRow(mapctl::TextTable& table, const Row& row) {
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

mapctl::Verdict VerdictOf(const Proof& proof) { return EndingOf(proof.finding).verdict; }

std::string ToText(const Proof& proof, bool json) {
  const Ending ending = EndingOf(proof.finding);
  const bool has_total = std::ranges::any_of(proof.rows, &Row::HasEvidence);
  if (json) {
    return mapctl::FormatJson({{"verdict", ending.key},
                               {"reason", proof.reason},
                               {"hosts", mapctl::ArrayOf(proof.rows, RowJson)},
                               {"total", BytesJson(proof.total, has_total)}});
  }
  mapctl::TextTable table;
  table.Add("HOST", "RDMA", "IPOIB", "ETHERNET", "NOTES");
  for (const Row& row : proof.rows) AddRow(table, row);
  if (has_total && proof.rows.size() > 1) AddRow(table, proof.total);
  return fmt::format("{}{}: {}.\n", table.Text(), ending.headline, proof.reason);
}

}  // namespace mapperd::prove
