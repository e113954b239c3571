#include "mapperd/peers/embassy.h"

#include <thread>

#include "absl/strings/match.h"
#include "common/base/mailbox.h"
#include "fmt/core.h"
#include "mapperd/peers/consul.h"
#include "mapperd/peers/trusted.h"

namespace mapperd::peers {
namespace {

using Task = std::function<void()>;
using Tasks = Mailbox<std::vector<Task>>;

void PostTo(Tasks& tasks, Task task) {
  tasks.Post([&](std::vector<Task>& waiting) { waiting.push_back(std::move(task)); });
}

class LinkedEmbassy final : public Embassy {
 public:
  explicit LinkedEmbassy(StatusRegistry& registry) : registry_(registry) {}

  absl::Status Start(const std::vector<PeerCluster>& peers) {
    auto trusted = Trusted::Open(peers, [this] { Post([] {}); });
    if (!trusted.ok()) return trusted.status();
    trusted_ = *std::move(trusted);
    for (const PeerCluster& peer : peers) envoys_.emplace_back(peer, line_);
    return absl::OkStatus();
  }

  // Until now, what the links bring only waits.
  absl::Status Open(Visitor visitor) override {
    visitor_ = std::move(visitor);
    thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
    return absl::OkStatus();
  }

  void Ask(const std::string& cluster, std::string request, Done done) override {
    for (Envoy& envoy : envoys_) {
      if (!absl::EqualsIgnoreCase(envoy.peer().name, cluster)) continue;
      return Post([&envoy, request = std::move(request), done = std::move(done)] {
        envoy.Ask(request, done, Clock::now());
      });
    }
    requests::NoEmbassy().Ask(cluster, {}, std::move(done));
  }

  void Attach(Connections* links) override {
    const std::lock_guard lock(links_mutex_);
    links_ = links;
  }

  absl::StatusOr<Identity> Judge(std::string_view certificate,
                                 std::optional<Time> now) const override {
    return trusted_->Identify(certificate, now);
  }

  void OnOpen(ConnectionId link, const Connections::Peer& peer) override {
    Post([=, this] {
      if (peer.dialed_us) return consul_.OnOpen(link, peer.identity, Clock::now());
      for (Envoy& envoy : envoys_) envoy.OnOpen(link, peer.identity);
    });
  }

  void OnMessage(ConnectionId link, std::string message) override {
    Post([this, link, message = std::move(message)] {
      consul_.OnMessage(link, message);
      for (Envoy& envoy : envoys_) envoy.OnMessage(link, message);
    });
  }

  void OnClose(ConnectionId link, const absl::Status& why) override {
    Post([=, this] {
      consul_.OnClose(link);
      for (Envoy& envoy : envoys_) envoy.OnClose(link, why);
    });
  }

 private:
  void Post(Task task) { PostTo(*tasks_, std::move(task)); }

  void Run(const std::stop_token& stop) {
    Clock::time_point due = kNever;
    while (!stop.stop_requested()) {
      for (const Task& task : tasks_->Take(stop, due)) task();
      due = consul_.Tick(Clock::now());
      for (Envoy& envoy : envoys_) due = std::min(due, envoy.Tick(Clock::now()));
      ShowTroubles();
    }
  }

  void ShowTroubles() {
    std::vector<std::string> notes = trusted_->Troubles();
    for (const Envoy& envoy : envoys_) {
      if (envoy.trouble().ok()) continue;
      notes.push_back("when last asked, " + std::string(envoy.trouble().message()));
    }
    if (std::exchange(notes_, notes) != notes)
      registry_.SetNotes(StatusRegistry::Topic::kPeers, notes);
  }

  void Serve(ConnectionId link, const std::string& origin, const std::string& request) {
    visitor_(origin, request, [this, link, tasks = tasks_](std::string reply) {
      PostTo(*tasks, [this, link, reply = std::move(reply)] { consul_.Reply(link, reply); });
    });
  }

  // Once the links have gone the daemon is stopping, and what is under way just runs out.
  template <typename Step>
  std::invoke_result_t<Step, Connections&> WithLinks(const Step& step) {
    const std::lock_guard lock(links_mutex_);
    return links_ ? step(*links_) : std::invoke_result_t<Step, Connections&>();
  }

  StatusRegistry& registry_;
  const std::shared_ptr<Tasks> tasks_ = std::make_shared<Tasks>();  // A late reply may hold it.
  std::unique_ptr<Trusted> trusted_;
  std::mutex links_mutex_;
  Connections* links_ = nullptr;
  const Line line_{
      .dial =
          [this](const std::string& address) {
            return WithLinks([&](Connections& links) { return links.DialForeign(address); });
          },
      .send =
          [this](ConnectionId link, std::string bytes) {
            const auto message = std::make_shared<const std::string>(std::move(bytes));
            WithLinks([&](Connections& links) { links.Send(link, message); });
          },
      .close =
          [this](ConnectionId link) { WithLinks([&](Connections& links) { links.Close(link); }); }};

  // The thread has the rest.
  Visitor visitor_;
  std::list<Envoy> envoys_;
  Consul consul_{line_, std::bind_front(&LinkedEmbassy::Serve, this)};
  std::vector<std::string> notes_;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Embassy>> Embassy::Create(const std::vector<PeerCluster>& peers,
                                                         StatusRegistry& registry) {
  auto embassy = std::make_unique<LinkedEmbassy>(registry);
  if (absl::Status started = embassy->Start(peers); !started.ok()) return started;
  return embassy;
}

}  // namespace mapperd::peers
