#include "mapperd/peers/answers.h"

#include "absl/strings/str_join.h"
#include "common/requests/host_table.h"

namespace mapperd::peers {

using requests::Code;

requests::Reply AnswerHosts(const std::filesystem::path& run_dir, const std::string& body) {
  constexpr std::size_t kPageBytes = 128 << 10;  // Lets the tree's messages pass between pages.
  requests::Unpacker from(body);
  const std::uint32_t first = from.Number(UINT32_MAX);
  if (!from.ok()) return requests::MalformedRequest();
  std::unique_ptr<layout::MappedMap> map;
  const layout::Opened opened = layout::OpenMap(run_dir, map);
  if (opened != layout::Opened::kOk) return {Code::kUnavailable, Describe(opened)};
  std::optional<std::string> page = requests::WritePage(*map, first, kPageBytes);
  if (!page) return {Code::kUnavailable, Describe(layout::Opened::kDamaged)};
  return {.body = *std::move(page)};
}

requests::Reply AnswerPeers(const std::vector<PeerCluster>& peers) {
  requests::Packer all;
  for (const PeerCluster& peer : peers) {
    all.Text(requests::Packer().Text(peer.name).Text(absl::StrJoin(peer.candidates, ",")).Take());
  }
  return {.body = all.Take()};
}

}  // namespace mapperd::peers
