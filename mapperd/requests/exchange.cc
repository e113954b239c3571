#include "mapperd/requests/exchange.h"

#include "absl/strings/match.h"

namespace mapperd::requests {
namespace {

Reply ReplyOf(const absl::StatusOr<std::string>& bytes) {
  if (bytes.ok()) {
    return DecodeReply(*bytes).value_or(Reply{Code::kUnavailable, "the answer cannot be read"});
  }
  return {absl::IsResourceExhausted(bytes.status()) ? Code::kBusy : Code::kUnavailable,
          std::string(bytes.status().message())};
}

}  // namespace

Exchange::Exchange(const Settings& settings, Agent& agent, std::unique_ptr<Embassy> embassy,
                   Dispatcher::Describe describe)
    : settings_(settings),
      agent_(agent),
      embassy_(std::move(embassy)),
      dispatcher_(settings.cluster, *embassy_, std::move(describe)) {}

absl::Status Exchange::Open() {
  keeper_.emplace(Keeper::Parts{settings_.run_dir, settings_.host_name,
                                std::bind_front(&Exchange::Send, this),
                                std::bind_front(&Agent::ReportHoldings, &agent_)});
  auto reception =
      Reception::Start(settings_.run_dir / kSocket, std::bind_front(&Exchange::Receive, this));
  if (!reception.ok()) return reception.status();
  reception_ = *std::move(reception);
  return embassy_->Open(std::bind_front(&Exchange::ReceivePeer, this));
}

void Exchange::Send(const Petition& petition, std::function<void(Reply)> done) {
  const std::string& cluster = petition.request.cluster;
  const bool leaves = !cluster.empty() && !absl::EqualsIgnoreCase(cluster, settings_.cluster);
  agent_.Ask(
      {.kind = leaves ? ForwardedRequest::Kind::kForPeer : ForwardedRequest::Kind::kRequest,
       .request = Encode(petition),
       .account = petition.Account()},
      [done = std::move(done)](const absl::StatusOr<std::string>& bytes) { done(ReplyOf(bytes)); });
}

void Exchange::Receive(Petition petition, Reception::Respond respond) {
  const Kind kind = petition.request.kind;
  if (OnlyReads(kind)) {
    Send(petition, [respond](const Reply& reply) { respond(reply, Descriptor()); });
  } else if ((kind == Kind::kPublish || kind == Kind::kWithdraw) &&
             petition.request.cluster.empty()) {
    keeper_->Change(std::move(petition), std::move(respond));
  } else {
    respond(Unreadable(), Descriptor());
  }
}

void Exchange::ReceivePeer(const std::string& origin, const std::string& bytes,
                           const std::function<void(std::string)>& reply) {
  std::optional<Petition> petition = DecodePetition(bytes);
  if (!petition || origin.empty() || petition->request.body.size() > kMaxRequestBytes) {
    return reply(Encode(Unreadable()));
  }
  petition->origin = origin;
  Send(*petition, [reply](const Reply& answer) { reply(Encode(answer)); });
}

void Exchange::Lead() {
  dispatcher_.Lead(settings_.credential.empty() ? Instant() : Clock::now() + kGathering);
}

void Exchange::Answer(const std::string& petition, const Agent::Done& done) {
  std::optional<Petition> read = DecodePetition(petition);
  if (!read) return done(Encode(Unreadable()));
  dispatcher_.Answer(*read, [done](const Reply& reply) { done(Encode(reply)); });
}

}  // namespace mapperd::requests
