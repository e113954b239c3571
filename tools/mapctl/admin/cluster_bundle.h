// Makes the cluster bundle: the settings and credentials that `mapctl init` writes for each kind of
// node. docs/security.md describes the files.
#pragma once

#include <string>
#include <vector>

#include "common/config/settings.h"
#include "common/trust/authority.h"

namespace mapperd::mapctl {

struct BundleFile {
  enum class Content { kSecret, kAuthorities, kSettings, kEtcdSettings };

  std::string path;  // Within the cluster's folder.
  Content content;
  std::string text;
  std::string node;         // The node that needs the file.
  std::string destination;  // The file's path on that node.
  std::string owner;        // The file's owner on that node.

  unsigned mode() const { return content == Content::kSecret ? 0600 : 0644; }
};

// In these functions, `cluster` gives the name, the mode, the candidates and etcd's members.
std::vector<BundleFile> SettingsFiles(const Settings& cluster);
std::vector<BundleFile> CredentialFiles(const Settings& cluster, const Authority& authority,
                                        Time expires_at);
std::string FormatCluster(const Settings& cluster);  // ParseSettings reads it.

// The parts of an address that ParseAddress returned.
std::string HostOf(const std::string& address);  // IPv6 keeps its brackets.
int PortOf(const std::string& address);

}  // namespace mapperd::mapctl
