#include "common/trust/authority.h"

#include <array>

#include "common/base/random.h"
#include "common/trust/credential.h"
#include "common/trust/pem.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr std::array kKinds = {HolderKind::kAgent, HolderKind::kCandidate, HolderKind::kEtcd};

// An authority is replaced by rotation. It never expires, since nobody would remember the date.
// RFC 5280, 4.1.2.5, reserves this time for that purpose.
constexpr Time kNoExpiry =
    std::chrono::sys_days(std::chrono::year(10000) / 1 / 1) - std::chrono::seconds(1);

std::vector<KeyPair> NewKeys(const std::string& cluster) {
  // TLS libraries look an issuer up by name, so each set of keys needs a different name.
  const std::string name = "authority " + RandomHex(16);
  std::vector<KeyPair> pairs;
  for (const HolderKind kind : kKinds) {
    const PrivateKey key = PrivateKey::Generate();
    pairs.push_back(
        {key, Certificate::Issue({cluster, kind, true, name, kNoExpiry}, key, nullptr)});
  }
  return pairs;
}

// An authority's file holds the certificates that sign, and then any next or previous set. Each set
// is in the order of kKinds. A previous set has no keys.
bool IsAuthorityFile(const PemFile& file) {
  const std::size_t count = file.authorities.size();
  if (!file.holders.empty() || (count != kKinds.size() && count != 2 * kKinds.size()) ||
      (file.keys.size() != kKinds.size() && file.keys.size() != count)) {
    return false;
  }
  for (std::size_t i = 0; i < count; ++i) {
    const Subject& subject = file.authorities[i].subject();
    if (subject.kind != kKinds[i % kKinds.size()] ||
        subject.cluster != file.authorities[0].subject().cluster ||
        (i < file.keys.size() && !file.authorities[i].IsFor(file.keys[i]))) {
      return false;
    }
  }
  return true;
}

}  // namespace

Authority Authority::Create(const std::string& cluster) {
  Authority authority;
  authority.signing_ = NewKeys(cluster);
  return authority;
}

absl::StatusOr<Authority> Authority::Parse(std::string_view name, std::string_view text) {
  ASSIGN_OR_RETURN(const PemFile file, ParsePem(name, text));
  if (!IsAuthorityFile(file)) {
    return absl::InvalidArgumentError(fmt::format(
        "{} does not hold an authority's keys and certificates, as `mapctl init` wrote them",
        Printable(name)));
  }
  Authority authority;
  for (std::size_t i = 0; i < file.authorities.size(); ++i) {
    if (i >= file.keys.size()) {
      authority.previous_.push_back(file.authorities[i]);
    } else {
      (i < kKinds.size() ? authority.signing_ : authority.next_)
          .push_back({file.keys[i], file.authorities[i]});
    }
  }
  return authority;
}

std::string Authority::Pem() const {
  std::string pem = fmt::format(
      "# The authority of the mapperd cluster {}. It belongs on no node: keep it safe.\n",
      cluster());
  for (const auto* pairs : {&signing_, &next_}) {
    for (const KeyPair& pair : *pairs) pem += pair.key.Pem() + pair.certificate.Pem();
  }
  for (const Certificate& certificate : previous_) pem += certificate.Pem();
  return pem;
}

Authority::Stage Authority::stage() const {
  if (!next_.empty()) return Stage::kTrustBoth;
  return previous_.empty() ? Stage::kSettled : Stage::kSwitched;
}

Authority Authority::AtNextStage() const {
  Authority next;
  next.signing_ = stage() == Stage::kTrustBoth ? next_ : signing_;
  if (stage() == Stage::kSettled) next.next_ = NewKeys(cluster());
  if (stage() == Stage::kTrustBoth) {
    for (const KeyPair& pair : signing_) next.previous_.push_back(pair.certificate);
  }
  return next;
}

std::string Authority::Issue(Role role, const std::string& name, Time expires_at) const {
  const HolderKind kind = role == Role::kCandidate ? HolderKind::kCandidate : HolderKind::kAgent;
  const KeyPair pair = Certify(kind, name, expires_at);
  const Subject& subject = pair.certificate.subject();
  // The key comes last, so a file that is cut short anywhere is refused.
  std::string pem = fmt::format("# A mapperd credential: cluster {}, role {}, name {}, until {}.\n",
                                cluster(), KindName(kind), subject.name, FormatDate(expires_at));
  pem += pair.certificate.Pem();
  for (const HolderKind trusted : kKinds) pem += TrustedPem(trusted);
  return pem + pair.key.Pem();
}

EtcdCredential Authority::IssueForEtcd(const std::string& host, Time expires_at) const {
  const KeyPair pair = Certify(HolderKind::kEtcd, host, expires_at);
  return {.key = pair.key.Pem(),
          .certificate = pair.certificate.Pem(),
          .client_authorities = TrustedPem(HolderKind::kCandidate) + TrustedPem(HolderKind::kEtcd),
          .peer_authorities = TrustedPem(HolderKind::kEtcd)};
}

KeyPair Authority::Certify(HolderKind kind, const std::string& name, Time expires_at) const {
  const PrivateKey key = PrivateKey::Generate();
  const KeyPair& issuer = signing_[static_cast<int>(kind)];
  return {key, Certificate::Issue({cluster(), kind, false, name, expires_at}, key, &issuer)};
}

std::string Authority::TrustedPem(HolderKind kind) const {
  const int index = static_cast<int>(kind);
  return signing_[index].certificate.Pem() + (next_.empty() ? "" : next_[index].certificate.Pem()) +
         (previous_.empty() ? "" : previous_[index].Pem());
}

}  // namespace mapperd
