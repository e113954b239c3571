#include "tests/fabric/etcd/candidate.h"

#include <stdexcept>

#include "core/fabric/generate.h"

namespace mapperd::test {

Candidate::Candidate(EtcdClusterOptions options, const std::filesystem::path& credential)
    : keyring_(OpenKeyring(credential)), cluster_(std::move(options), *keyring_) {
  cluster_.Campaign([this](const Leadership& news) {
    const MutexLock lock(mutex_);
    heard_.push_back(news);
  });
}

std::vector<Leadership> Candidate::heard() const {
  const MutexLock lock(mutex_);
  return heard_;
}

Term Candidate::AwaitLead() const {
  std::optional<Term> term;
  if (WaitUntil([&] { return (term = now().term).has_value(); })) return *term;
  throw std::runtime_error("never led: " + now().error.ToString());
}

EtcdSite::EtcdSite(std::size_t members, std::vector<std::string> flags)
    : etcd(Etcd::Start(scratch / "etcd", credentials,
                       {std::vector<EtcdOptions::Member>(members), std::move(flags)})
               .value()),
      options{.members = etcd->addresses(),
              .cluster = "test",
              .lease = std::chrono::seconds(600),
              .store = {.history = 10, .snapshot_every = 4}},
      keyring(OpenKeyring(credentials.Candidate("observer"))),
      client(etcd::Client::Connect(options.members, *keyring)) {}

std::unique_ptr<Candidate> EtcdSite::Campaign(const std::string& name) {
  options.name = name;
  return std::make_unique<Candidate>(options, credentials.Candidate(name));
}

std::vector<etcd::KeyValue> EtcdSite::Entries(const std::string& prefix) const {
  return client->Txn({.success = {etcd::Get{etcd::PrefixRange(prefix)}}}).value().responses[0];
}

void EtcdSite::Write(etcd::RequestOp operation) const {
  std::ignore = client->Txn({.success = {std::move(operation)}}).value();
}

absl::Status Commit(Store& store, const std::vector<Map>& maps, std::size_t epoch) {
  const Map& next = maps[epoch - 1];
  return store.Commit(epoch == 1 ? Map() : maps[epoch - 2], next, RecordOf(next));
}

std::vector<Map> BulkyHistory(std::size_t count) {
  std::mt19937_64 random(1);
  std::vector<Map> maps;
  Map map = FirstMap(FatTree3(20));
  while (maps.size() < count) {
    for (Column& column : map.routing.routes.columns) {
      Entries noise = *column;
      for (PortNum& entry : noise) entry = static_cast<PortNum>(random());
      column = MakeColumn(std::move(noise));
    }
    map.routing.homes = map.routing.routes.columns;
    maps.push_back(map);
    map = NextMap(map, map.fabric);
  }
  return maps;
}

}  // namespace mapperd::test
