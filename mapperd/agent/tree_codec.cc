#include "mapperd/agent/tree_codec.h"

#include <arpa/inet.h>

#include "common/codec/codec.h"
#include "common/codec/node_codec.h"
#include "common/codec/report_codec.h"
#include "common/config/settings.h"
#include "common/rpc/api_messages.h"
#include "core/tree/timing.h"
#include "core/util/printable.h"
#include "proto/tree.pb.h"

namespace mapperd {
namespace {

namespace pb = v1::tree;

constexpr int kMostMembers = tree::kMostMembers;
constexpr int kMostInList = 256;
constexpr std::size_t kMaxIntroBytes = 64 << 10;
constexpr std::size_t kMaxTextBytes = 1024;

absl::Status Malformed() { return absl::InvalidArgumentError("it sent a malformed message"); }

std::string Text(const std::string& text) { return Printable(text.substr(0, kMaxTextBytes)); }

// A peer may only point us to an IP address, and not to a name or a socket's path.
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

SignedMessage SealOf(pb::SignedPayload& word, const Digest& digest, const Credential* credential) {
  word.set_digest(digest.data(), digest.size());
  SignedMessage seal{Share(credential ? credential->signer() : ""), word.SerializeAsString()};
  if (credential) seal.signature = credential->Sign(seal.body);
  return seal;
}

void Set(const SignedMessage& seal, SignedMessage& last, pb::SignedMessage* message) {
  if (!last.signer || *last.signer != *seal.signer) message->set_signer(*seal.signer);
  message->set_shared(std::ranges::mismatch(seal.body, last.body).in1 - seal.body.begin());
  message->set_body(seal.body.substr(message->shared()));
  last = seal;
  message->set_signature(seal.signature);
}

struct Opened {
  SignedMessage seal;
  pb::SignedPayload word;
  Digest digest{};
  Identity signer;
};

absl::StatusOr<Opened> Open(const pb::SignedMessage& message, SignedMessage& last,
                            const Credential* credential) {
  if (message.shared() > last.body.size()) return Malformed();
  last = {last.signer && message.signer().empty() ? last.signer : Share(message.signer()),
          last.body.substr(0, message.shared()) + message.body(), message.signature()};
  Opened opened{.seal = last};
  if (credential) {
    auto signer = credential->CheckSignature(*last.signer, last.body, last.signature);
    if (!signer.ok()) return signer.status();
    opened.signer = *std::move(signer);
  }
  if (!opened.word.ParseFromString(last.body)) return Malformed();
  const std::optional<Digest> digest = DigestOf(opened.word.digest());
  if (!digest) return Malformed();
  opened.digest = *digest;
  return opened;
}

absl::StatusOr<std::shared_ptr<const CommitNotice>> VerdictOf(absl::StatusOr<Opened> opened) {
  if (!opened.ok()) return opened.status();
  if (!opened->word.has_verdict()) return Malformed();
  const pb::SignedPayload::CommitNotice& said = opened->word.verdict();
  CommitNotice verdict{.record = FromProto(said.record()),
                       .digest = opened->digest,
                       .installed = said.installed(),
                       .problems = ProblemsOf(said),
                       .coordinator = opened->signer.name,
                       .cluster = opened->signer.cluster,
                       .seal = std::move(opened->seal)};
  verdict.confirmed_at = verdict.record.at + std::chrono::milliseconds(said.confirmed_after_ms());
  return std::make_shared<const CommitNotice>(std::move(verdict));
}

class Writer {
 public:
  Writer(pb::Envelope& envelope, SignedMessage& last) : to_(envelope), last_(last) {}

  void operator()(const Join& join) const {
    pb::Join& message = *to_.mutable_join();
    Set(join.protocols, message.mutable_protocols());
    message.set_id(Raw(join.id));
    message.set_port(join.port);
    message.set_weight(join.weight);
  }
  void operator()(const SubtreeReport& roll) const {
    pb::SubtreeReport& message = *to_.mutable_roll();
    message.set_answers(roll.answers);
    message.set_whole(roll.is_whole);
    for (const std::string& child : roll.children) message.add_children(child);
    for (const Member& member : roll.members) {
      pb::SubtreeReport::Member& added = *message.add_members();
      added.set_id(Raw(member.id));
      added.set_active(Raw(member.active));
      added.set_answered(Raw(member.answered));
      added.set_silent_for_ms(member.silent_for.count());
      if (member.intro) added.set_intro(*member.intro);
      if (!member.objection) continue;
      added.mutable_objection()->set_port(Raw(member.objection->port));
      added.mutable_objection()->set_reason(Text(member.objection->reason));
    }
  }
  void operator()(const FetchRequest& want) const {
    to_.mutable_want()->set_edition(Raw(want.edition));
    for (const ShortDigest tag : want.held) to_.mutable_want()->add_held(Raw(tag));
  }
  void operator()(const ParentFailed& nudge) const { to_.set_nudge(Raw(nudge.silent_parent)); }
  void operator()(const JoinReply& place) const {
    pb::JoinReply& message = *to_.mutable_place();
    Set(place.protocols, message.mutable_protocols());
    message.set_parent(Raw(place.parent));
    message.set_depth(place.depth);
    message.set_led(place.is_led);
    for (const std::string& sibling : place.siblings) message.add_siblings(sibling);
  }
  void operator()(const Redirect& redirect) const { to_.set_redirect(redirect.address); }
  void operator()(const Refusal& refusal) const { to_.set_refusal(Text(refusal.reason)); }
  void operator()(const ProposeMessage& offer) const {
    Set(offer.proposal->seal, last_, to_.mutable_offer()->mutable_proposal());
    to_.mutable_offer()->set_base(Raw(offer.base));
    if (offer.patch) to_.mutable_offer()->set_patch(*offer.patch);
  }
  void operator()(const Activate& activate) const {
    Set(activate.verdict->seal, last_, to_.mutable_activate());
  }
  void operator()(const Patches& parcels) const {
    pb::Patches& message = *to_.mutable_parcels();
    for (const Patch& parcel : parcels.parcels) {
      pb::Patches::Patch& added = *message.add_parcels();
      added.set_base(Raw(parcel.base));
      added.set_digest(parcel.digest.data(), parcel.digest.size());
      added.set_patch(*parcel.patch);
    }
  }

 private:
  pb::Envelope& to_;
  SignedMessage& last_;
};

absl::StatusOr<Received> Read(const pb::Join& join) {
  if (join.port() > 0xffff) return Malformed();
  return Join{Get(join.protocols()), MemberId{join.id()}, static_cast<std::uint16_t>(join.port()),
              std::clamp<std::uint32_t>(join.weight(), 1, kMostMembers)};
}

absl::StatusOr<Received> Read(pb::SubtreeReport& message) {
  if (message.members_size() > kMostMembers) return Malformed();
  SubtreeReport roll{message.answers(), message.whole(), {}, Addresses(message.children())};
  roll.members.reserve(message.members_size());
  for (pb::SubtreeReport::Member& listed : *message.mutable_members()) {
    if (listed.intro().size() > kMaxIntroBytes) return Malformed();
    Member& member = roll.members.emplace_back(
        Member{.id = MemberId{listed.id()},
               .active = Epoch{listed.active()},
               .answered = ShortDigest{listed.answered()},
               .silent_for = std::chrono::milliseconds(listed.silent_for_ms())});
    if (!listed.intro().empty()) member.intro = Share(std::move(*listed.mutable_intro()));
    if (!listed.has_objection()) continue;
    member.objection = std::make_shared<const Objection>(Guid{listed.objection().port()},
                                                         Text(listed.objection().reason()));
  }
  return roll;
}

absl::StatusOr<Received> Read(const pb::FetchRequest& message) {
  if (message.held_size() > kMostInList) return Malformed();
  FetchRequest want{ShortDigest{message.edition()}};
  for (const std::uint64_t tag : message.held()) want.held.push_back(ShortDigest{tag});
  return want;
}

absl::StatusOr<Received> Read(pb::Patches& message) {
  if (message.parcels_size() > kMostInList) return Malformed();
  Patches parcels;
  for (pb::Patches::Patch& parcel : *message.mutable_parcels()) {
    const std::optional<Digest> digest = DigestOf(parcel.digest());
    if (!digest) return Malformed();
    parcels.parcels.push_back(
        {ShortDigest{parcel.base()}, *digest, Share(std::move(*parcel.mutable_patch()))});
  }
  return parcels;
}

absl::StatusOr<Received> Read(pb::ProposeMessage& message, absl::StatusOr<Opened> opened) {
  if (!opened.ok()) return opened.status();
  if (!opened->word.has_proposal()) return Malformed();
  return ProposeMessage{std::make_shared<const Proposal>(Epoch{opened->word.proposal().epoch()},
                                                         opened->digest, std::move(opened->seal)),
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
  std::visit(Writer(envelope, sent_), message);
  return envelope.SerializeAsString();
}

std::string TreeCodec::Encode(const ForwardedRequest& errand) {
  pb::Envelope envelope;
  envelope.mutable_errand()->set_number(errand.number);
  envelope.mutable_errand()->set_kind(static_cast<pb::ForwardedRequest::Kind>(errand.kind));
  envelope.mutable_errand()->set_request(errand.request);
  envelope.mutable_errand()->set_account(errand.account);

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
    case pb::Envelope::kRoll:
      return Read(*from.mutable_roll());
    case pb::Envelope::kWant:
      return Read(from.want());
    case pb::Envelope::kNudge:
      return ParentFailed{MemberId{from.nudge()}};
    case pb::Envelope::kPlace:
      return JoinReply{Get(from.place().protocols()), MemberId{from.place().parent()},
                       from.place().depth(), from.place().led(),
                       Addresses(from.place().siblings())};
    case pb::Envelope::kRedirect:
      if (!IsNumeric(from.redirect())) return Malformed();
      return Redirect{from.redirect()};
    case pb::Envelope::kRefusal:
      return Refusal{Text(from.refusal())};
    case pb::Envelope::kOffer:
      return Read(*from.mutable_offer(), Open(from.offer().proposal(), received_, &credential));
    case pb::Envelope::kActivate: {
      const auto verdict = VerdictOf(Open(from.activate(), received_, &credential));
      if (!verdict.ok()) return verdict.status();
      return Activate{*verdict};
    }
    case pb::Envelope::kParcels:
      return Read(*from.mutable_parcels());
    case pb::Envelope::kErrand: {
      const pb::ForwardedRequest& errand = from.errand();
      const bool is_known = pb::ForwardedRequest::Kind_IsValid(errand.kind());
      return ForwardedRequest{errand.number(),
                              static_cast<ForwardedRequest::Kind>(is_known ? errand.kind() : 0),
                              errand.request(), errand.account()};
    }
    case pb::Envelope::kReply:
      return Read(from.reply());
    case pb::Envelope::KIND_NOT_SET:
      break;
  }
  return Received();
}

std::shared_ptr<const Proposal> Sign(Proposal proposal, const Credential* credential) {
  pb::SignedPayload word;
  word.mutable_proposal()->set_epoch(Raw(proposal.epoch));
  proposal.seal = SealOf(word, proposal.digest, credential);
  return std::make_shared<const Proposal>(std::move(proposal));
}

std::shared_ptr<const CommitNotice> Sign(CommitNotice verdict, const Credential* credential) {
  pb::SignedPayload word;
  pb::SignedPayload::CommitNotice& said = *word.mutable_verdict();
  ToProto(verdict.record, said.mutable_record());
  said.set_confirmed_after_ms((verdict.confirmed_at - verdict.record.at).count());
  said.set_installed(verdict.installed);
  for (const Problem& problem : verdict.problems) {
    said.add_problems(Text(problem.message));
    *said.add_problem_details() = ToProto(problem);
    said.mutable_problem_details()->rbegin()->clear_message();
  }
  verdict.seal = SealOf(word, verdict.digest, credential);
  return std::make_shared<const CommitNotice>(std::move(verdict));
}

std::string ProofOf(const CommitNotice& verdict) {
  pb::SignedMessage message;
  SignedMessage none;
  Set(verdict.seal, none, &message);
  return message.SerializeAsString();
}

absl::StatusOr<std::shared_ptr<const CommitNotice>> OpenProof(const std::string& proof,
                                                              const Credential* credential) {
  pb::SignedMessage message;
  if (!message.ParseFromString(proof)) return Malformed();
  SignedMessage none;
  return VerdictOf(Open(message, none, credential));
}

std::string EncodeIntro(const NodeReport& intro) {
  pb::NodeReport message;
  ToProto(*intro.report, message.mutable_report());
  for (const PortObservation& sighting : intro.sightings) {
    pb::NodeReport::Sighting& added = *message.add_sightings();
    added.set_port(Raw(sighting.port));
    added.set_state(static_cast<v1::NodeChange::Port::State>(sighting.state));
    added.set_lid(Raw(sighting.lid));
  }
  message.set_release(intro.release);
  message.set_protocol(intro.protocol);
  message.set_credential_expires_at_ms(codec::ToMs(intro.credential_expires_at));
  message.set_later_proof(intro.later_proof);
  if (intro.holdings) message.set_holdings(*intro.holdings);
  // A parent would hang up on it, and the node's place in the tree matters more.
  if (message.ByteSizeLong() > kMaxIntroBytes) message.clear_holdings();

  return message.SerializeAsString();
}

absl::StatusOr<NodeReport> DecodeIntro(const std::string& bytes) {
  pb::NodeReport message;
  if (!message.ParseFromString(bytes) || message.sightings_size() > kMostInList) return Malformed();
  absl::StatusOr<HostReport> report = FromProto(message.report());
  if (!report.ok()) return report.status();
  NodeReport intro{.report = std::make_shared<const HostReport>(*std::move(report)),
                   .release = Printable(message.release().substr(0, 32)),
                   .protocol = message.protocol(),
                   .credential_expires_at = codec::FromMs(message.credential_expires_at_ms()),
                   .later_proof = message.later_proof(),
                   .holdings = message.holdings().empty() ? nullptr : Share(message.holdings())};
  if (!codec::IsPlausible(intro.credential_expires_at)) return Malformed();
  for (const pb::NodeReport::Sighting& sighting : message.sightings()) {
    if (!v1::NodeChange::Port::State_IsValid(sighting.state())) continue;
    intro.sightings.push_back({Guid{sighting.port()}, static_cast<PortState>(sighting.state()),
                               static_cast<Lid>(sighting.lid())});
  }
  return intro;
}

}  // namespace mapperd
