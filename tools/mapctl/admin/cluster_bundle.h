// The files that set up a cluster's nodes. docs/security.md describes them.
#pragma once

#include <string>
#include <vector>

#include "common/config/settings.h"
#include "common/trust/authority.h"

namespace mapperd::mapctl {

struct KitFile {
  enum class Content { kSecret, kAuthorities, kSettings, kEtcdSettings };

  std::string path;  // Within the cluster's folder.
  Content content;
  std::string text;
  std::string node;         // Whom it is for.
  std::string destination;  // Its path there.
  std::string owner;        // Likewise.

  unsigned mode() const { return content == Content::kSecret ? 0600 : 0644; }
};

// In these, `cluster` gives the name, the mode, the candidates and etcd's members.
std::vector<KitFile> SettingsFiles(const Settings& cluster);
std::vector<KitFile> CredentialFiles(const Settings& cluster, const Authority& authority,
                                     Time expires_at);
std::string FormatCluster(const Settings& cluster);  // ParseSettings reads it.

// Of an address that ParseAddress gave.
std::string HostOf(const std::string& address);  // IPv6 keeps its brackets.
int PortOf(const std::string& address);

}  // namespace mapperd::mapctl
