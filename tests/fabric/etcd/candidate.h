// Test candidates that do nothing but take part in the election, and a real etcd for them.
#pragma once

#include "mapperd/election/etcd_cluster.h"
#include "mapperd/store/etcd_client.h"
#include "tools/sim/etcd.h"
#include "tools/sim/files.h"
#include "tools/sim/maps.h"

namespace mapperd::test {

// Campaigns from its construction on, and records every change of leadership that it hears of.
class Candidate {
 public:
  Candidate(EtcdClusterOptions options, const std::filesystem::path& credential);

  EtcdCluster& cluster() { return cluster_; }
  Keyring& keyring() { return *keyring_; }
  std::vector<Leadership> heard() const;
  Leadership now() const { return heard().back(); }
  Term AwaitLead() const;  // Throws if this candidate never leads.
  std::unique_ptr<Store> LeadersStore() { return cluster_.StoreFor(AwaitLead()); }

 private:
  mutable Mutex mutex_;
  std::vector<Leadership> heard_ ABSL_GUARDED_BY(mutex_) = {Leadership()};
  std::unique_ptr<Keyring> keyring_;
  EtcdCluster cluster_;
};

// The methods throw if a request to etcd fails.
struct EtcdSite {
  explicit EtcdSite(std::size_t members = 1, std::vector<std::string> flags = {});

  std::unique_ptr<Candidate> Campaign(const std::string& name);
  std::vector<etcd::KeyValue> Entries(const std::string& prefix = "/") const;
  void Write(etcd::RequestOp operation) const;

  ScratchDir scratch;
  Credentials credentials{scratch / "credentials"};
  std::unique_ptr<Etcd> etcd;
  // For the next candidate. No lease expires unless a test shortens it.
  EtcdClusterOptions options;
  std::unique_ptr<Keyring> keyring;
  std::unique_ptr<etcd::Client> client;
};

// Commits epoch `epoch` of `maps`, which start at 1.
absl::Status Commit(Store& store, const std::vector<Map>& maps, std::size_t epoch);

// Epochs from 1, whose snapshots and deltas each take several chunks.
std::vector<Map> BulkyHistory(std::size_t count);

}  // namespace mapperd::test
