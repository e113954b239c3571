#include "mapperd/agent/tree_codec.h"

#include <arpa/inet.h>

#include "common/codec/codec.h"
#include "common/codec/node_codec.h"
#include "common/codec/report_codec.h"
#include "common/config/settings.h"
#include "common/rpc/api_messages.h"
#include "core/tree/messages.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "proto/tree.pb.h"

namespace mapperd {
namespace {

namespace pb = v1::tree;

constexpr int kMaxListSize = 256;
constexpr std::size_t kMaxNodeReportBytes = 64 << 10;
constexpr std::size_t kMaxTextBytes = 1024;

absl::Status Malformed() { return absl::InvalidArgumentError("it sent a malformed message"); }

// Makes text from another node safe to show, and limits its length.
std::string Text(const std::string& text) { return Printable(text.substr(0, kMaxTextBytes)); }

// Another node may direct this node only to an IP address, and never to a host name or a socket
// path.
bool IsNumeric(const std::string& address) {
  if (ParseAddress(address, 0) != address) return false;
  in_addr ipv4{};
  return address.starts_with('[') ||
         inet_pton(AF_INET, address.substr(0, address.find(':')).c_str(), &ipv4) == 1;
}

std::vector<std::string> Addresses(const google::protobuf::RepeatedPtrField<std::string>& list) {
  std::vector<std::string> addresses;
  for (const std::string& address : list) {
    if (addresses.size() < 2 * tree::kFanOut && IsNumeric(address)) addresses.push_back(address);
  }
  return addresses;
}

std::optional<Digest> DigestOf(const std::string& bytes) {
  Digest digest{};
  if (bytes.size() != digest.size()) return std::nullopt;
  std::ranges::copy(bytes, digest.begin());
  return digest;
}

void Set(Protocols protocols, pb::Protocols* message) {
  message->set_newest(protocols.newest);
  message->set_oldest(protocols.oldest);
}
Protocols Get(const pb::Protocols& message) { return {message.newest(), message.oldest()}; }

SignedMessage SignPayload(pb::SignedPayload& payload, const Digest& digest,
                          const Credential* credential) {
  payload.set_digest(digest.data(), digest.size());
  SignedMessage signed_message{Share(credential ? credential->signer() : ""),
                               payload.SerializeAsString()};
  if (credential) signed_message.signature = credential->Sign(signed_message.body);
  return signed_message;
}

// Leaves out what `signed_message` shares with `last`, and then stores `signed_message` in `last`.
void Set(const SignedMessage& signed_message, SignedMessage& last, pb::SignedMessage* message) {
  if (!last.signer || *last.signer != *signed_message.signer)
    message->set_signer(*signed_message.signer);
  message->set_shared_prefix_size(std::ranges::mismatch(signed_message.body, last.body).in1 -
                                  signed_message.body.begin());
  message->set_body(signed_message.body.substr(message->shared_prefix_size()));
  last = signed_message;
  message->set_signature(signed_message.signature);
}

struct Opened {
  SignedMessage signed_message;
  pb::SignedPayload payload;
  Digest digest{};
  Identity signer;
};

// Restores what Set() left out, checks the signature if there is a credential, and parses the body.
absl::StatusOr<Opened> Open(const pb::SignedMessage& message, SignedMessage& last,
                            const Credential* credential) {
  if (message.shared_prefix_size() > last.body.size()) return Malformed();
  last = {last.signer && message.signer().empty() ? last.signer : Share(message.signer()),
          last.body.substr(0, message.shared_prefix_size()) + message.body(), message.signature()};
  Opened opened{.signed_message = last};
  if (credential) {
    ASSIGN_OR_RETURN(opened.signer,
                     credential->CheckSignature(*last.signer, last.body, last.signature));
  }
  if (!opened.payload.ParseFromString(last.body)) return Malformed();
  const std::optional<Digest> digest = DigestOf(opened.payload.digest());
  if (!digest) return Malformed();
  opened.digest = *digest;
  return opened;
}

absl::StatusOr<std::shared_ptr<const CommitNotice>> NoticeOf(absl::StatusOr<Opened> opened) {
  if (!opened.ok()) return opened.status();
  if (!opened->payload.has_commit_notice()) return Malformed();
  const pb::SignedPayload::CommitNotice& notice_proto = opened->payload.commit_notice();
  CommitNotice notice{.record = FromProto(notice_proto.record()),
                      .digest = opened->digest,
                      .installed = notice_proto.installed(),
                      .problems = ProblemsOf(notice_proto),
                      .coordinator = opened->signer.name,
                      .cluster = opened->signer.cluster,
                      .signed_message = std::move(opened->signed_message)};
  notice.confirmed_at =
      notice.record.at + std::chrono::milliseconds(notice_proto.confirmed_after_ms());
  return std::make_shared<const CommitNotice>(std::move(notice));
}

// Writes each kind of message into an envelope.
struct Writer {
  pb::Envelope& envelope;
  SignedMessage& last;  // The last signed message that was sent.

  void operator()(const Join& join) const {
    pb::Join& message = *envelope.mutable_join();
    Set(join.protocols, message.mutable_protocols());
    message.set_id(Raw(join.id));
    message.set_port(join.port);
    message.set_weight(join.weight);
  }
  void operator()(const SubtreeReport& report) const {
    pb::SubtreeReport& message = *envelope.mutable_subtree_report();
    message.set_answers(report.answers);
    message.set_complete(report.is_complete);
    for (const std::string& child : report.children) message.add_children(child);
    for (const Member& member : report.members) {
      pb::SubtreeReport::Member& added = *message.add_members();
      added.set_id(Raw(member.id));
      added.set_active(Raw(member.active));
      added.set_answered(Raw(member.answered));
      added.set_silent_for_ms(member.silent_for.count());
      if (member.node_report) added.set_node_report(*member.node_report);
      if (!member.objection) continue;
      added.mutable_objection()->set_port(Raw(member.objection->port));
      added.mutable_objection()->set_reason(Text(member.objection->reason));
    }
  }
  void operator()(const FetchRequest& fetch) const {
    envelope.mutable_fetch_request()->set_file_set(Raw(fetch.file_set));
    for (const ShortDigest held : fetch.held) envelope.mutable_fetch_request()->add_held(Raw(held));
  }
  void operator()(const ParentFailed& failed) const {
    envelope.set_parent_failed(Raw(failed.silent_parent));
  }
  void operator()(const JoinReply& reply) const {
    pb::JoinReply& message = *envelope.mutable_join_reply();
    Set(reply.protocols, message.mutable_protocols());
    message.set_parent(Raw(reply.parent));
    message.set_depth(reply.depth);
    message.set_has_coordinator(reply.has_coordinator);
    for (const std::string& sibling : reply.siblings) message.add_siblings(sibling);
  }
  void operator()(const Redirect& redirect) const { envelope.set_redirect(redirect.address); }
  void operator()(const Refusal& refusal) const { envelope.set_refusal(Text(refusal.reason)); }
  void operator()(const ProposeMessage& propose) const {
    Set(propose.proposal->signed_message, last, envelope.mutable_propose()->mutable_proposal());
    envelope.mutable_propose()->set_base(Raw(propose.base));
    if (propose.patch) envelope.mutable_propose()->set_patch(*propose.patch);
  }
  void operator()(const Activate& activate) const {
    Set(activate.notice->signed_message, last, envelope.mutable_activate());
  }
  void operator()(const Patches& patches) const {
    pb::Patches& message = *envelope.mutable_patches();
    for (const Patch& patch : patches.patches) {
      pb::Patches::Patch& added = *message.add_patches();
      added.set_base(Raw(patch.base));
      added.set_digest(patch.digest.data(), patch.digest.size());
      added.set_patch(*patch.patch);
    }
  }
};

absl::StatusOr<Received> Read(const pb::Join& join) {
  if (join.port() > 0xffff) return Malformed();
  return Join{Get(join.protocols()), MemberId{join.id()}, static_cast<std::uint16_t>(join.port()),
              std::clamp<std::uint32_t>(join.weight(), 1, tree::kMaxMembers)};
}

absl::StatusOr<Received> Read(pb::SubtreeReport& message) {
  if (message.members().size() > int{tree::kMaxMembers}) return Malformed();
  SubtreeReport report{message.answers(), message.complete(), {}, Addresses(message.children())};
  report.members.reserve(message.members_size());
  for (pb::SubtreeReport::Member& listed : *message.mutable_members()) {
    if (listed.node_report().size() > kMaxNodeReportBytes) return Malformed();
    Member& member = report.members.emplace_back(
        Member{.id = MemberId{listed.id()},
               .active = Epoch{listed.active()},
               .answered = ShortDigest{listed.answered()},
               .silent_for = std::chrono::milliseconds(listed.silent_for_ms())});
    if (!listed.node_report().empty())
      member.node_report = Share(std::move(*listed.mutable_node_report()));
    if (!listed.has_objection()) continue;
    member.objection = std::make_shared<const Objection>(Guid{listed.objection().port()},
                                                         Text(listed.objection().reason()));
  }
  return report;
}

absl::StatusOr<Received> Read(const pb::FetchRequest& message) {
  if (message.held_size() > kMaxListSize) return Malformed();
  FetchRequest fetch{ShortDigest{message.file_set()}};
  for (const std::uint64_t held : message.held()) fetch.held.push_back(ShortDigest{held});
  return fetch;
}

absl::StatusOr<Received> Read(pb::Patches& message) {
  if (message.patches_size() > kMaxListSize) return Malformed();
  Patches patches;
  for (pb::Patches::Patch& patch : *message.mutable_patches()) {
    const std::optional<Digest> digest = DigestOf(patch.digest());
    if (!digest) return Malformed();
    patches.patches.push_back(
        {ShortDigest{patch.base()}, *digest, Share(std::move(*patch.mutable_patch()))});
  }
  return patches;
}

absl::StatusOr<Received> Read(pb::ProposeMessage& message, absl::StatusOr<Opened> opened) {
  if (!opened.ok()) return opened.status();
  if (!opened->payload.has_proposal()) return Malformed();
  return ProposeMessage{
      std::make_shared<const Proposal>(Epoch{opened->payload.proposal().epoch()}, opened->digest,
                                       std::move(opened->signed_message)),
      ShortDigest{message.base()},
      message.has_patch() ? Share(std::move(*message.mutable_patch())) : nullptr};
}

Received Read(const pb::Reply& reply) {
  if (reply.code() == 0) return ForwardedReply{reply.number(), reply.response()};
  const auto code = static_cast<absl::StatusCode>(reply.code() <= 16 ? reply.code() : 2);
  return ForwardedReply{reply.number(), absl::Status(code, Text(reply.message()))};
}

}  // namespace

std::string TreeCodec::Encode(const Message& message) {
  pb::Envelope envelope;
  std::visit(Writer{envelope, sent_}, message);
  return envelope.SerializeAsString();
}

std::string TreeCodec::Encode(const ForwardedRequest& request) {
  pb::Envelope envelope;
  pb::ForwardedRequest& message = *envelope.mutable_forwarded_request();
  message.set_number(request.number);
  message.set_kind(static_cast<pb::ForwardedRequest::Kind>(request.kind));
  message.set_request(request.request);
  message.set_account(request.account);
  return envelope.SerializeAsString();
}

std::string TreeCodec::Encode(const ForwardedReply& reply) {
  pb::Envelope envelope;
  pb::Reply& message = *envelope.mutable_reply();
  message.set_number(reply.number);
  message.set_code(reply.response.status().raw_code());
  message.set_message(Text(std::string(reply.response.status().message())));
  if (reply.response.ok()) message.set_response(*reply.response);
  return envelope.SerializeAsString();
}

absl::StatusOr<Received> TreeCodec::Decode(const std::string& bytes, const Credential& credential) {
  pb::Envelope from;
  if (!from.ParseFromString(bytes)) return Malformed();
  switch (from.kind_case()) {
    case pb::Envelope::kJoin:
      return Read(from.join());
    case pb::Envelope::kSubtreeReport:
      return Read(*from.mutable_subtree_report());
    case pb::Envelope::kFetchRequest:
      return Read(from.fetch_request());
    case pb::Envelope::kParentFailed:
      return ParentFailed{MemberId{from.parent_failed()}};
    case pb::Envelope::kJoinReply:
      return JoinReply{Get(from.join_reply().protocols()), MemberId{from.join_reply().parent()},
                       from.join_reply().depth(), from.join_reply().has_coordinator(),
                       Addresses(from.join_reply().siblings())};
    case pb::Envelope::kRedirect:
      if (!IsNumeric(from.redirect())) return Malformed();
      return Redirect{from.redirect()};
    case pb::Envelope::kRefusal:
      return Refusal{Text(from.refusal())};
    case pb::Envelope::kPropose:
      return Read(*from.mutable_propose(), Open(from.propose().proposal(), received_, &credential));
    case pb::Envelope::kActivate: {
      ASSIGN_OR_RETURN(auto notice, NoticeOf(Open(from.activate(), received_, &credential)));
      return Activate{std::move(notice)};
    }
    case pb::Envelope::kPatches:
      return Read(*from.mutable_patches());
    case pb::Envelope::kForwardedRequest: {
      const pb::ForwardedRequest& request = from.forwarded_request();
      const bool is_known = pb::ForwardedRequest::Kind_IsValid(request.kind());
      return ForwardedRequest{request.number(),
                              static_cast<ForwardedRequest::Kind>(is_known ? request.kind() : 0),
                              request.request(), request.account()};
    }
    case pb::Envelope::kReply:
      return Read(from.reply());
    case pb::Envelope::KIND_NOT_SET:
      break;
  }
  return Received();
}

std::shared_ptr<const Proposal> Sign(Proposal proposal, const Credential* credential) {
  pb::SignedPayload payload;
  payload.mutable_proposal()->set_epoch(Raw(proposal.epoch));
  proposal.signed_message = SignPayload(payload, proposal.digest, credential);
  return std::make_shared<const Proposal>(std::move(proposal));
}

std::shared_ptr<const CommitNotice> Sign(CommitNotice notice, const Credential* credential) {
  pb::SignedPayload payload;
  pb::SignedPayload::CommitNotice& notice_proto = *payload.mutable_commit_notice();
  ToProto(notice.record, notice_proto.mutable_record());
  notice_proto.set_confirmed_after_ms((notice.confirmed_at - notice.record.at).count());
  notice_proto.set_installed(notice.installed);
  for (const Problem& problem : notice.problems) {
    notice_proto.add_problems(Text(problem.message));
    *notice_proto.add_problem_details() = ToProto(problem);
    notice_proto.mutable_problem_details()->rbegin()->clear_message();
  }
  notice.signed_message = SignPayload(payload, notice.digest, credential);
  return std::make_shared<const CommitNotice>(std::move(notice));
}

std::string EncodeCommitProof(const CommitNotice& notice) {
  pb::SignedMessage message;
  SignedMessage none;
  Set(notice.signed_message, none, &message);
  return message.SerializeAsString();
}

absl::StatusOr<std::shared_ptr<const CommitNotice>> DecodeCommitProof(
    const std::string& proof, const Credential* credential) {
  pb::SignedMessage message;
  if (!message.ParseFromString(proof)) return Malformed();
  SignedMessage none;
  return NoticeOf(Open(message, none, credential));
}

std::string EncodeNodeReport(const NodeReport& node_report) {
  pb::NodeReport message;
  ToProto(*node_report.report, message.mutable_report());
  for (const PortObservation& observation : node_report.port_observations) {
    pb::NodeReport::PortObservation& added = *message.add_port_observations();
    added.set_port(Raw(observation.port));
    added.set_state(static_cast<v1::NodeChange::Port::State>(observation.state));
    added.set_lid(Raw(observation.lid));
  }
  message.set_release(node_report.release);
  message.set_protocol(node_report.protocol);
  message.set_credential_expires_at_ms(codec::ToMs(node_report.credential_expires_at));
  message.set_later_proof(node_report.later_proof);
  if (node_report.port_names) message.set_port_names(*node_report.port_names);
  // A parent closes the connection if a node report is too large. Staying in the tree matters more
  // than the port names.
  if (message.ByteSizeLong() > kMaxNodeReportBytes) message.clear_port_names();
  return message.SerializeAsString();
}

absl::StatusOr<NodeReport> DecodeNodeReport(const std::string& bytes) {
  pb::NodeReport message;
  if (!message.ParseFromString(bytes) || message.port_observations_size() > kMaxListSize)
    return Malformed();
  ASSIGN_OR_RETURN(HostReport report, FromProto(message.report()));
  NodeReport node_report{
      .report = std::make_shared<const HostReport>(std::move(report)),
      .release = Printable(message.release().substr(0, 32)),
      .protocol = message.protocol(),
      .credential_expires_at = codec::FromMs(message.credential_expires_at_ms()),
      .later_proof = message.later_proof(),
      .port_names = message.port_names().empty() ? nullptr : Share(message.port_names())};
  if (!codec::IsPlausible(node_report.credential_expires_at)) return Malformed();
  for (const pb::NodeReport::PortObservation& observation : message.port_observations()) {
    if (!v1::NodeChange::Port::State_IsValid(observation.state())) continue;
    node_report.port_observations.push_back({Guid{observation.port()},
                                             static_cast<PortState>(observation.state()),
                                             static_cast<Lid>(observation.lid())});
  }
  return node_report;
}

}  // namespace mapperd
