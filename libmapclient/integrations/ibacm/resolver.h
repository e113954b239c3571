// Sends the replies to one endpoint's clients, either at once or after asking the subnet
// administrator (SA).
#pragma once

#include <infiniband/acm_prov.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

namespace mapclient::acm {

// What is needed to reply to a client's request. ibacm keeps a slot for the client until it has had
// exactly one reply.
struct ReplyContext {
  std::uint64_t client = 0;
  acm_hdr header{};
  // The source address that ibacm chose, if the client gave none. The reply includes it.
  std::optional<acm_ep_addr_data> chosen_source;
};

// Calls come from ibacm's main thread, and the SA's answers arrive on another thread. ibacm cannot
// cancel a query, so each pending query keeps its Resolver alive, even after Close(). Answer(),
// Refuse() and AskSa() return what acm_resolve_response returns, or 0 once a query is sent.
class Resolver : public std::enable_shared_from_this<Resolver> {
 public:
  // Bounds the memory that pending queries use while the SA is silent. Further requests are
  // refused.
  static constexpr std::size_t kMaxWaiting = 4096;

  explicit Resolver(const acm_endpoint& endpoint) : endpoint_(endpoint) {}

  int Answer(const ReplyContext& reply_to, const ibv_path_record& path);
  int Refuse(const ReplyContext& reply_to, std::uint8_t status);
  int AskSa(const ReplyContext& reply_to, ibv_path_record wanted);
  // Refuses every pending request. The endpoint may then be destroyed.
  void Close();

  // Increments an ACM_CNTR counter, both for this endpoint and for ibacm as a whole.
  void Count(int counter);
  std::uint64_t count(int counter) const { return counters_[counter]; }

 private:
  struct Query;
  static void OnSaAnswer(acm_sa_mad* mad);
  std::optional<ReplyContext> Take(const Query* query);

  const acm_endpoint& endpoint_;
  std::array<std::atomic<std::uint64_t>, ACM_MAX_COUNTER> counters_{};
  std::mutex mutex_;
  std::map<const Query*, ReplyContext> waiting_;  // Guarded by mutex_.
};

}  // namespace mapclient::acm
