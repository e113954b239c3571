// The library and its module against the daemon's real listeners, which serve what each test
// chooses.
#include <atomic>
#include <fstream>

#include "common/rpc/connections.h"
#include "common/rpc/rpc_server.h"
#include "core/fabric/generate.h"
#include "fmt/core.h"
#include "tests/remote/remote.h"
#include "tools/bench/publisher.h"
#include "tools/sim/credentials.h"
#include "tools/sim/maps.h"
#include "tools/sim/network.h"

namespace mapperd::test {
namespace {

// Sends its messages, and then either ends with the status `end` or stays silent.
class Script final : public Stream {
 public:
  Script(std::vector<std::string> lines, absl::Status end)
      : lines_(std::move(lines)), end_(std::move(end)) {}

  absl::StatusOr<SharedBytes> Next() override {
    if (said_ < lines_.size()) return std::make_shared<const std::string>(lines_[said_++]);
    if (!end_.ok()) return end_;
    return SharedBytes();
  }

 private:
  const std::vector<std::string> lines_;
  const absl::Status end_;
  std::size_t said_ = 0;
};

class RemoteWireTest : public testing::Test {
 protected:
  // Serves on the TCP port and on a unix socket, replacing whatever was served before.
  void Serve(const OpenStream& open) {
    const Streams streams = {{MapSource::kPath, [=, this](const auto& request, auto wake) {
                                ++calls_;
                                return open(request, std::move(wake));
                              }}};
    connections_.reset();
    server_.reset();
    connections_ = Must(
        Connections::Start(tcp_, *keyring_,
                           {.on_open = [this](ConnectionId, const auto&) { ++connections_opened_; },
                            .on_message = [](ConnectionId, const auto&) {},
                            .on_close = [](ConnectionId, const auto&) {},
                            .now = [] { return std::nullopt; },
                            .streams = streams}));
    server_.emplace(std::vector<mapperd::Method>(), streams);
    Must(server_->Listen(socket_, {}, {.total = 999, .for_one_user = 999}));
  }
  void ServeTheSource() { Serve(publisher_.source().streams().at(MapSource::kPath)); }
  void Play(const std::vector<std::string>& lines, const absl::Status& end = absl::OkStatus()) {
    Serve([=](const auto&, const auto&) { return std::make_unique<Script>(lines, end); });
  }

  // All the pieces of `map`. The first is enough for a reader who has the same fabric already.
  std::vector<std::string> PiecesOf(const Map& map) {
    publisher_.Publish(map);
    return Drain(*Must(publisher_.source().streams().at(MapSource::kPath)("", [] {})));
  }
  Map At(int epoch, int second) const {
    Map map = map_;
    map.epoch = Epoch(epoch);
    map.changed_at = Time(std::chrono::seconds(second));
    return map;
  }

  const ScratchDir scratch_;
  Credentials cluster_{scratch_.path()};
  const std::filesystem::path daemons_file_ = cluster_.Candidate("head1");
  const std::unique_ptr<Keyring> keyring_ = OpenKeyring(daemons_file_);
  const std::filesystem::path credential_ = cluster_.Agent();
  const ReservedPort port_;
  const std::string tcp_ = fmt::format("127.0.0.1:{}", port_.number());
  const std::filesystem::path socket_ = scratch_ / "a b%41?#.sock";
  const std::string unix_ = "unix:" + socket_.string();
  const Map map_ = FirstMap(FatTree2(4));
  Publisher publisher_;
  std::atomic<std::size_t> calls_ = 0;
  std::atomic<int> connections_opened_ = 0;
  std::unique_ptr<Connections> connections_;
  std::optional<RpcServer> server_;
};

TEST_F(RemoteWireTest, EachFailureHasItsStatus) {
  for (const char* address : {"", "unix:", "a b", "127.0.0.1:65536", "dns:///localhost"}) {
    EXPECT_EQ(Fetch(address, credential_).status, MAPC_ERR_INVALID) << address;
  }
  EXPECT_EQ(Fetch(unix_ + std::string(108, 'x'), "").status, MAPC_ERR_INVALID);
  std::ofstream(scratch_ / "cut.pem") << Must(ReadFile(credential_, 1 << 20)).substr(0, 900);
  for (const auto& credential : {scratch_ / "absent", scratch_ / "cut.pem", scratch_.path(), {}}) {
    EXPECT_EQ(Fetch(tcp_, credential).status, MAPC_ERR_CREDENTIAL) << credential;
  }

  const std::vector<std::string> sound = PiecesOf(map_);
  const std::vector<std::string> cut(sound.begin(), sound.end() - 1);
  std::vector<std::string> damaged = sound;
  damaged.back().back() ^= 1;
  for (const std::string& address : {tcp_, unix_}) {
    SCOPED_TRACE(address);
    connections_.reset();
    server_.reset();
    EXPECT_EQ(Fetch(address, credential_, 100).status, MAPC_ERR_REMOTE) << "nobody listens";
    Play(cut);
    EXPECT_EQ(Fetch(address, credential_, 200).status, MAPC_ERR_REMOTE) << "it falls silent";
    Play(cut, absl::DataLossError("it cannot read a file"));
    EXPECT_EQ(Fetch(address, credential_).status, MAPC_ERR_DAMAGED);
    Play(damaged);
    EXPECT_EQ(Fetch(address, credential_).status, MAPC_ERR_DAMAGED);
    Play({std::string(2 << 20, 'x')});
    EXPECT_EQ(Fetch(address, credential_).status, MAPC_ERR_DAMAGED);
    Play(sound);
    EXPECT_EQ(Fetch(address, credential_).epoch(), map_.epoch);
  }
}

TEST_F(RemoteWireTest, AWatchOutlivesErrorsAndNeverGoesBack) {
  const Watch watch = Follow(tcp_, credential_);
  ServeTheSource();
  EXPECT_EQ(Fetch(unix_, "").status, MAPC_ERR_NO_MAP);
  ASSERT_TRUE(WaitUntil([&] { return calls_ >= 2; }));
  EXPECT_FALSE(IsReadable(watch, 0));
  publisher_.Publish(At(5, 50));
  const Opened fifth = Next(watch);
  EXPECT_EQ(fifth.epoch(), Epoch{5});
  EXPECT_FALSE(IsReadable(watch, 0));

  // The error at the end of the script proves that the older maps have been received. It recurs on
  // each connection.
  const auto next_epoch = [&] {
    Opened next = Next(watch);
    while (next.status == MAPC_ERR_DAMAGED) next = Next(watch);
    return next.epoch();
  };
  Play({PiecesOf(At(4, 40))[0], PiecesOf(At(5, 50))[0], "\xff"});
  EXPECT_EQ(Next(watch).status, MAPC_ERR_DAMAGED);
  Play({PiecesOf(At(6, 45))[0]});
  EXPECT_EQ(next_epoch(), Epoch{6}) << "from a coordinator whose clock is behind";
  Play({PiecesOf(At(5, 50))[0], "\xff"});
  EXPECT_EQ(Next(watch).status, MAPC_ERR_DAMAGED);
  Play({PiecesOf(At(1, 60))[0]});
  EXPECT_EQ(next_epoch(), Epoch{1}) << "a new history";

  // A root with no files makes a whole map only if the watch reuses the files of `seen`.
  Play({PiecesOf(At(7, 70))[0]});
  EXPECT_EQ(Next(Follow(unix_, "", fifth.snapshot.get())).epoch(), Epoch{7});
}

TEST_F(RemoteWireTest, ReadersAreBoundedAndLeaveTheTreeItsPlaces) {
  publisher_.Publish(map_);
  ServeTheSource();
  for (const std::string& address : {tcp_, unix_}) {
    SCOPED_TRACE(address);
    std::vector<Watch> watches;
    while (watches.size() < Connections::kMaxReaders) {
      ASSERT_EQ(Next(watches.emplace_back(Follow(address, credential_))).status, MAPC_OK);
    }
    EXPECT_EQ(Fetch(address, credential_, 300).status, MAPC_ERR_REMOTE);
    const int before = connections_opened_;
    connections_->Dial(tcp_);
    EXPECT_TRUE(WaitUntil([&] { return connections_opened_ == before + 2; })) << "both ends";
    watches.pop_back();
    EXPECT_EQ(Fetch(address, credential_).status, MAPC_OK);
  }
}

TEST_F(RemoteWireTest, AWithdrawnCredentialReadsNoMoreUntilItIsRenewed) {
  publisher_.Publish(At(1, 10));
  ServeTheSource();
  const Watch watch = Follow(tcp_, credential_);
  EXPECT_EQ(Next(watch).epoch(), Epoch{1});
  std::filesystem::path renewed;
  for (int stage = 0; stage < 3; ++stage) {
    cluster_.AdvanceAuthority();
    std::filesystem::rename(cluster_.Candidate("head1"), daemons_file_);
    Must(keyring_->Refresh());
    if (stage == 1) renewed = cluster_.Agent();
  }
  publisher_.Publish(At(2, 20));
  EXPECT_EQ(Next(watch).status, MAPC_ERR_CREDENTIAL);
  std::filesystem::rename(renewed, credential_);
  EXPECT_EQ(Next(watch).epoch(), Epoch{2});
}

TEST_F(RemoteWireTest, ADaemonThatAcceptsUsMustStillBeOfOurCluster) {
  cluster_.AdvanceAuthority();
  cluster_.AdvanceAuthority();
  // It signs with the new authority and trusts the old too. Our credential knows only the old.
  std::filesystem::rename(cluster_.Candidate("head1"), daemons_file_);
  Must(keyring_->Refresh());
  publisher_.Publish(map_);
  ServeTheSource();
  EXPECT_EQ(Fetch(tcp_, credential_).status, MAPC_ERR_CREDENTIAL);
  EXPECT_EQ(calls_, 0U) << "it was sent no request";
}

}  // namespace
}  // namespace mapperd::test
