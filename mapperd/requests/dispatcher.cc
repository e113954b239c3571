#include "mapperd/requests/dispatcher.h"

#include "absl/strings/match.h"
#include "fmt/core.h"

namespace mapperd::requests {
namespace {

Code CodeOfEmbassy(const absl::Status& status) {
  if (absl::IsNotFound(status)) return Code::kUnknownCluster;
  if (absl::IsPermissionDenied(status) || absl::IsUnauthenticated(status)) return Code::kNotPeer;
  return absl::IsResourceExhausted(status) ? Code::kBusy : Code::kPeerDown;
}

Reply ReplyOfPeer(const std::string& cluster, const absl::StatusOr<std::string>& bytes) {
  if (!bytes.ok()) return {CodeOfEmbassy(bytes.status()), std::string(bytes.status().message())};
  Reply reply = DecodeReply(*bytes).value_or(Reply{Code::kUnavailable, "its reply cannot be read"});
  if (reply.code != Code::kUnavailable) return reply;
  return {Code::kPeerDown, fmt::format("cluster {}: {}", cluster, reply.body)};
}

}  // namespace

void Dispatcher::Answer(const Petition& petition, const Done& done) {
  const Request& request = petition.request;
  const bool is_for_us =
      request.cluster.empty() || absl::EqualsIgnoreCase(request.cluster, cluster_);
  if (!OnlyReads(request.kind) && !(is_for_us && petition.origin.empty())) {
    return done({Code::kInvalid, "one cluster can change nothing in another"});
  }
  if (!is_for_us && !petition.origin.empty()) {
    return done({Code::kUnknownCluster, fmt::format("the peer's address leads to cluster {}, which "
                                                    "passes no request on",
                                                    cluster_)});
  }
  if (!is_for_us) return AskPeer(petition, done);
  switch (request.kind) {
    case Kind::kClaim:
    case Kind::kRelease:
    case Kind::kLookUp:
      return done(directory_.Answer(petition, Clock::now(), WallTime()));
    case Kind::kNames: {
      const auto all = directory_.Snapshot(Clock::now());
      if (!all) return done(Gathering());
      return Compose(petition, done, [all, petition] { return ListNames(*all, petition); });
    }

    case Kind::kHosts:
    case Kind::kPeers:
      return Compose(petition, done, [this, petition] { return describe_(petition); });
    default:
      return done({Code::kUnsupported, "the coordinator has an older release"});
  }
}

void Dispatcher::AskPeer(const Petition& petition, const Done& done) {
  const std::string cluster = petition.request.cluster;
  embassy_.Ask(cluster, Encode(petition),
               [cluster, done](const absl::StatusOr<std::string>& bytes) {
                 done(ReplyOfPeer(cluster, bytes));
               });
}

void Dispatcher::Compose(const Petition& petition, const Done& done, std::function<Reply()> make) {
  if (!composer_.Add([done, make = std::move(make)] { done(make()); },
                     static_cast<uid_t>(std::hash<std::string>()(petition.Account())))) {
    done({Code::kBusy, "the coordinator has too many requests"});
  }
}

}  // namespace mapperd::requests
