#include "tools/sim/credentials.h"

#include <atomic>
#include <stdexcept>

#include "common/base/files.h"
#include "fmt/core.h"

namespace mapperd::test {
namespace {

void ThrowIfFailed(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace

Credentials::Credentials(std::filesystem::path folder, const std::string& cluster)
    : folder_(std::move(folder)), authority_(Authority::Create(cluster)) {
  std::filesystem::create_directories(folder_);
}

std::filesystem::path Credentials::Candidate(const std::string& name, Time expires_at) {
  return Write("candidate", authority_.Issue(Role::kCandidate, name, expires_at));
}

std::filesystem::path Credentials::Agent(Time expires_at) {
  return Write("agent", authority_.Issue(Role::kAgent, "agent", expires_at));
}

std::filesystem::path Credentials::ForPeers() const {
  return Write("for-peers", authority_.PemForPeers());
}

Credentials::EtcdFiles Credentials::EtcdMember(const std::string& host, Time expires_at) {
  const EtcdCredential member = authority_.IssueForEtcd(host, expires_at);
  return {Write("etcd-key", member.key), Write("etcd-certificate", member.certificate),
          Write("etcd-clients", member.client_authorities),
          Write("etcd-peers", member.peer_authorities)};
}

std::vector<std::string> Credentials::EtcdFiles::Flags() const {
  return {"--client-cert-auth",
          "--key-file=" + key.string(),
          "--cert-file=" + certificate.string(),
          "--trusted-ca-file=" + client_authorities.string(),
          "--peer-client-cert-auth",
          "--peer-key-file=" + key.string(),
          "--peer-cert-file=" + certificate.string(),
          "--peer-trusted-ca-file=" + peer_authorities.string()};
}

std::filesystem::path Credentials::Write(const std::string& stem, const std::string& text) const {
  static std::atomic<int> count = 0;  // Several clusters may share a folder.
  std::filesystem::path path = folder_ / fmt::format("{}-{}.pem", stem, ++count);
  ThrowIfFailed(ReplaceFile(path, text));
  return path;
}

std::unique_ptr<Keyring> OpenKeyring(const std::filesystem::path& path) {
  auto keyring = Keyring::Open(path);
  ThrowIfFailed(keyring.status());
  return *std::move(keyring);
}

}  // namespace mapperd::test
