#include "mapperd/peers/answers.h"

#include "absl/strings/str_join.h"
#include "libmapclient/src/host_table.h"

namespace mapperd::peers {

using requests::Code;

requests::Reply AnswerHosts(const std::filesystem::path& run_dir, const std::string& request) {
  constexpr std::size_t kPageBytes = 128 << 10;  // So that the tree's messages get in between.
  requests::Unpacker from(request);
  const std::uint32_t first = from.Number(UINT32_MAX);
  if (!from.ok()) return {Code::kInvalid, "the request cannot be read"};
  mapc_snapshot* opened = nullptr;
  mapc_status status = mapc_snapshot_open(run_dir.c_str(), &opened);
  const std::unique_ptr<mapc_snapshot, void (*)(mapc_snapshot*)> map(opened, mapc_snapshot_close);
  requests::Reply reply;
  if (status == MAPC_OK) status = mapclient::WritePage(opened, first, kPageBytes, reply.body);
  return status == MAPC_OK ? reply : requests::Reply{Code::kUnavailable, mapc_status_text(status)};
}

requests::Reply AnswerPeers(const std::vector<PeerCluster>& peers) {
  requests::Packer all;
  for (const PeerCluster& peer : peers) {
    all.Text(requests::Packer().Text(peer.name).Text(absl::StrJoin(peer.candidates, ",")).Take());
  }
  return {Code::kOk, all.Take()};
}

requests::Reply Answer(const Settings& settings, const requests::Petition& petition) {
  if (petition.request.kind == requests::Kind::kHosts) {
    return AnswerHosts(settings.run_dir, petition.request.body);
  }
  return petition.origin.empty() ? AnswerPeers(settings.peers)
                                 : requests::Reply{Code::kInvalid, "a peer may not list the peers"};
}

}  // namespace mapperd::peers
