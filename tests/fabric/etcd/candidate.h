// Candidates with nothing but their consensus, and an etcd for them.
#pragma once

#include <mutex>

#include "mapperd/election/etcd_cluster.h"
#include "mapperd/store/etcd_client.h"
#include "tools/sim/etcd.h"
#include "tools/sim/files.h"
#include "tools/sim/maps.h"

namespace mapperd::test {

// Stands from its start.
class Candidate {
 public:
  Candidate(EtcdClusterOptions options, const std::filesystem::path& credential);

  EtcdCluster& consensus() { return *consensus_; }
  Keyring& keyring() { return *keyring_; }
  std::vector<Leadership> heard() const;
  Leadership now() const { return heard().back(); }
  Term AwaitLead() const;  // Throws if it never comes.
  std::unique_ptr<Store> LeadersStore() { return consensus_->StoreFor(AwaitLead()); }

 private:
  mutable std::mutex mutex_;
  std::vector<Leadership> heard_ = {Leadership()};
  std::unique_ptr<Keyring> keyring_;
  std::unique_ptr<EtcdCluster> consensus_;
};

// Its methods throw if etcd fails them.
struct EtcdSite {
  explicit EtcdSite(std::size_t members = 1, std::vector<std::string> flags = {});

  std::unique_ptr<Candidate> Campaign(const std::string& name);
  std::vector<etcd::Entry> Entries(const std::string& prefix = "/") const;
  void Write(etcd::Operation operation) const;

  ScratchDir scratch;
  Credentials credentials{scratch / "credentials"};
  std::unique_ptr<Etcd> etcd;
  EtcdClusterOptions
      options;  // For the next to stand. No lease runs out unless a test shortens it.
  std::unique_ptr<Keyring> keyring;
  std::unique_ptr<etcd::Client> client;
};

// Commits epoch `epoch` of `maps`, which start at 1.
absl::Status Commit(Store& store, const std::vector<Map>& maps, std::size_t epoch);

// Epochs from 1, whose snapshots and deltas each take several chunks.
std::vector<Map> BulkyHistory(std::size_t count);

}  // namespace mapperd::test
