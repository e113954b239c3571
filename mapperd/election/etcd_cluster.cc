#include "mapperd/election/etcd_cluster.h"

#include "common/config/settings.h"
#include "mapperd/election/election.h"
#include "mapperd/store/etcd_store.h"

namespace mapperd {
namespace {

class EtcdConsensus final : public EtcdCluster {
 public:
  EtcdConsensus(EtcdClusterOptions options, const Keyring& keyring)
      : options_(std::move(options)),
        client_(etcd::Client::Connect(options_.members, keyring)),
        election_(*client_, options_) {}

  void Campaign(std::function<void(const Leadership&)> listener) override {
    election_.Campaign(std::move(listener));
  }

  void Claim(bool is_beside_master) override { election_.Claim(is_beside_master); }

  std::unique_ptr<Store> StoreFor(std::optional<Term> term) override {
    return etcd::MakeStore(*client_, etcd::Keys(options_.cluster), term, options_.store);
  }

 private:
  const EtcdClusterOptions options_;
  const std::unique_ptr<etcd::Client> client_;
  etcd::Election election_;
};

}  // namespace

EtcdClusterOptions EtcdClusterOptionsOf(const Settings& settings) {
  return {.members = settings.etcd,
          .cluster = settings.cluster,
          .name = settings.host_name,
          .lease = std::chrono::ceil<std::chrono::seconds>(settings.lease),
          .store = {.history = static_cast<std::size_t>(settings.history_epochs)}};
}

std::unique_ptr<EtcdCluster> EtcdCluster::Connect(EtcdClusterOptions options,
                                                  const Keyring& keyring) {
  return std::make_unique<EtcdConsensus>(std::move(options), keyring);
}

}  // namespace mapperd
