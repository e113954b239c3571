// A cluster's credentials, for tests.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/trust/authority.h"
#include "common/trust/credential.h"

namespace mapperd::test {

inline constexpr Time kInTheFuture = std::chrono::sys_days(std::chrono::year(2090) / 1 / 1);
inline constexpr Time kInThePast = std::chrono::sys_days(std::chrono::year(2001) / 1 / 1);

// Each object has its own authority, so two objects distrust each other even under one cluster
// name. Each call issues a new key into a new file. Throws if it cannot write.
class Credentials {
 public:
  explicit Credentials(std::filesystem::path folder, const std::string& cluster = "test");

  std::filesystem::path Candidate(const std::string& name, Time expires_at = kInTheFuture);
  std::filesystem::path Agent(Time expires_at = kInTheFuture);

  std::filesystem::path ForPeers() const;  // The for-peers.pem that a peer cluster needs.

  struct EtcdFiles {
    std::filesystem::path key;
    std::filesystem::path certificate;
    std::filesystem::path client_authorities;
    std::filesystem::path peer_authorities;

    std::vector<std::string> Flags() const;  // For etcd: mutual TLS on both of its ports.
  };
  // Good for `host`, a name or an IP address, and for 127.0.0.1, where loopback peers dial from.
  EtcdFiles EtcdMember(const std::string& host, Time expires_at = kInTheFuture);

  // Takes a change of authority one stage further, for the files that are issued from now on.
  void AdvanceAuthority() { authority_ = authority_.AtNextStage(); }

 private:
  std::filesystem::path Write(const std::string& stem, const std::string& text) const;

  std::filesystem::path folder_;
  Authority authority_;
};

// Throws if the file is no credential.
std::unique_ptr<Keyring> OpenKeyring(const std::filesystem::path& path);

}  // namespace mapperd::test
