#include "tools/mapctl/admin/cluster_bundle.h"

#include <arpa/inet.h>

#include <ranges>

#include "absl/strings/str_replace.h"
#include "fmt/format.h"

namespace mapperd::mapctl {
namespace {

using enum BundleFile::Content;

constexpr char kSettingsPath[] = "/etc/mapperd/mapperd.toml";
constexpr char kCredentialPath[] = "/etc/mapperd/credential.pem";
constexpr char kMemberPath[] = "/etc/etcd/member.pem";
constexpr char kClientsPath[] = "/etc/etcd/clients.pem";
constexpr char kPeersPath[] = "/etc/etcd/peers.pem";

std::string BareHostOf(const std::string& address) {
  return absl::StrReplaceAll(HostOf(address), {{"[", ""}, {"]", ""}});
}

// Returns a name that is different for each address, and safe as a file name, even for scp.
std::string FileNameOf(const std::string& address, int default_port) {
  const std::string host = absl::StrReplaceAll(BareHostOf(address), {{":", "+"}});
  return PortOf(address) == default_port ? host : fmt::format("{}@{}", host, PortOf(address));
}

// A node, or the set of all agents, that has a folder of its own in the bundle.
struct Recipient {
  std::string folder;
  std::string node;
  std::string user;

  BundleFile File(const char* destination, BundleFile::Content content, std::string text) const {
    return {.path = folder / std::filesystem::path(destination).filename(),
            .content = content,
            .text = std::move(text),
            .node = node,
            .destination = destination,
            .owner = content == kSecret ? user : "root"};
  }
};

Recipient Agents() { return {"agent", "every other node", "root"}; }

Recipient CandidateAt(const std::string& address) {
  return {"candidate-" + FileNameOf(address, kDefaultPort), BareHostOf(address), "root"};
}

Recipient EtcdMemberAt(const std::string& address) {
  return {"etcd-" + FileNameOf(address, kDefaultEtcdPort), BareHostOf(address), "etcd"};
}

std::string AgentSettings(const Settings& cluster) {
  return fmt::format(
      "cluster = \"{}\"\nmode = \"{}\"\ncredential = \"{}\"\ncandidates = [\"{}\"]\n",
      cluster.cluster, ToString(cluster.mode), kCredentialPath,
      fmt::join(cluster.candidates, "\", \""));
}

std::string CandidateSettings(const Settings& cluster, const std::string& address) {
  std::string text = FormatCluster(cluster);
  if (PortOf(address) != PortOf(cluster.candidates.front())) {
    text += fmt::format("listen = \"[::]:{}\"\n", PortOf(address));
  }
  return text;
}

std::string EtcdSettings(const Settings& cluster, const std::string& address) {
  const auto peer_url = [](const std::string& member) {
    return fmt::format("{}=https://{}:{}", FileNameOf(member, kDefaultEtcdPort), HostOf(member),
                       PortOf(member) + 1);
  };
  const auto members = cluster.etcd | std::views::transform(peer_url);
  const std::string host = HostOf(address);
  in_addr ipv4;
  const bool is_numeric = host[0] == '[' || inet_pton(AF_INET, host.c_str(), &ipv4) == 1;
  return fmt::format(
      R"(# A member of the etcd that holds the maps of the mapperd cluster {cluster}.
ETCD_NAME="{name}"
ETCD_DATA_DIR="/var/lib/etcd/mapperd-{cluster}"
ETCD_INITIAL_CLUSTER="{members}"
ETCD_INITIAL_CLUSTER_TOKEN="mapperd-{cluster}"
ETCD_HEARTBEAT_INTERVAL="50"
ETCD_ELECTION_TIMEOUT="500"
ETCD_AUTO_COMPACTION_MODE="periodic"
ETCD_AUTO_COMPACTION_RETENTION="10m"

# Clients must be candidates or members.
ETCD_LISTEN_CLIENT_URLS="https://{listen}:{client_port}"
ETCD_ADVERTISE_CLIENT_URLS="https://{host}:{client_port}"
ETCD_CLIENT_CERT_AUTH="true"
ETCD_CERT_FILE="{member}"
ETCD_KEY_FILE="{member}"
ETCD_TRUSTED_CA_FILE="{clients}"

# Peers must be members. A node has several networks, so they may call from any address.
ETCD_LISTEN_PEER_URLS="https://{listen}:{peer_port}"
ETCD_INITIAL_ADVERTISE_PEER_URLS="https://{host}:{peer_port}"
ETCD_PEER_CLIENT_CERT_AUTH="true"
ETCD_PEER_CERT_FILE="{member}"
ETCD_PEER_KEY_FILE="{member}"
ETCD_PEER_TRUSTED_CA_FILE="{peers}"
ETCD_EXPERIMENTAL_PEER_SKIP_CLIENT_SAN_VERIFICATION="true"
)",
      fmt::arg("cluster", cluster.cluster), fmt::arg("name", FileNameOf(address, kDefaultEtcdPort)),
      fmt::arg("members", fmt::to_string(fmt::join(members, ","))), fmt::arg("host", host),
      fmt::arg("listen", is_numeric ? host : "0.0.0.0"),  // etcd cannot listen on a name.
      fmt::arg("client_port", PortOf(address)), fmt::arg("peer_port", PortOf(address) + 1),
      fmt::arg("member", kMemberPath), fmt::arg("clients", kClientsPath),
      fmt::arg("peers", kPeersPath));
}

std::string PathAtPeers(const Settings& cluster) {
  return fmt::format("/etc/mapperd/peers/{}.pem", cluster.cluster);
}

std::string FileForPeers(const Settings& cluster, const Authority& authority) {
  return fmt::format(
      R"(# Lets a peer know the candidates of the mapperd cluster {0}. It holds no secret.
# The peer's candidates list it in their settings:
#   peers."{0}".candidates = ["{1}"]
#   peers."{0}".authority = "{2}"
{3})",
      cluster.cluster, fmt::join(cluster.candidates, "\", \""), PathAtPeers(cluster),
      authority.PemForPeers());
}

}  // namespace

std::string HostOf(const std::string& address) { return address.substr(0, address.rfind(':')); }
int PortOf(const std::string& address) { return std::stoi(address.substr(address.rfind(':') + 1)); }

std::string FormatCluster(const Settings& cluster) {
  if (cluster.etcd.empty()) return AgentSettings(cluster);
  return AgentSettings(cluster) +
         fmt::format("etcd = [\"{}\"]\n", fmt::join(cluster.etcd, "\", \""));
}

std::vector<BundleFile> SettingsFiles(const Settings& cluster) {
  std::vector<BundleFile> files = {Agents().File(kSettingsPath, kSettings, AgentSettings(cluster))};
  for (const std::string& address : cluster.candidates) {
    files.push_back(
        CandidateAt(address).File(kSettingsPath, kSettings, CandidateSettings(cluster, address)));
  }
  for (const std::string& address : cluster.etcd) {
    files.push_back(EtcdMemberAt(address).File("/etc/default/etcd", kEtcdSettings,
                                               EtcdSettings(cluster, address)));
  }
  return files;
}

std::vector<BundleFile> CredentialFiles(const Settings& cluster, const Authority& authority,
                                        Time expires_at) {
  std::vector<BundleFile> files = {
      Agents().File(kCredentialPath, kSecret, authority.Issue(Role::kAgent, "agent", expires_at)),
      {.path = "for-peers.pem",
       .content = kAuthorities,
       .text = FileForPeers(cluster, authority),
       .node = "peer clusters, if any",
       .destination = PathAtPeers(cluster),
       .owner = "root"}};
  for (const std::string& address : cluster.candidates) {
    files.push_back(CandidateAt(address).File(
        kCredentialPath, kSecret,
        authority.Issue(Role::kCandidate, BareHostOf(address), expires_at)));
  }
  for (const std::string& address : cluster.etcd) {
    const Recipient member = EtcdMemberAt(address);
    const EtcdCredential tls = authority.IssueForEtcd(BareHostOf(address), expires_at);
    // etcd reads its certificate and key for each connection. They share one file, so that a
    // renewal replaces both at once.
    files.push_back(member.File(kMemberPath, kSecret, tls.certificate + tls.key));
    files.push_back(member.File(kClientsPath, kAuthorities, tls.client_authorities));
    files.push_back(member.File(kPeersPath, kAuthorities, tls.peer_authorities));
  }
  return files;
}

}  // namespace mapperd::mapctl
