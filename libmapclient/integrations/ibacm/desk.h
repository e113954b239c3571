// Answers an endpoint's clients, at once or when the subnet administrator (SA) has spoken.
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

// A client's request. ibacm holds a place for that client until it has had exactly one answer.
struct Ticket {
  std::uint64_t client = 0;
  acm_hdr header{};
  std::optional<acm_ep_addr_data> chosen_source;  // If the client named none, it is told ibacm's.
};

// Calls come from ibacm's main thread, and the SA's answers on another. ibacm cannot take a query
// back, so each keeps its desk alive, even past Close(). Results are as from acm_resolve_response.
class Desk : public std::enable_shared_from_this<Desk> {
 public:
  // Bounds the memory that a silent SA can tie up. Further requests are refused.
  static constexpr std::size_t kMaxWaiting = 4096;

  explicit Desk(const acm_endpoint& endpoint) : endpoint_(endpoint) {}

  int Answer(const Ticket& ticket, const ibv_path_record& path);
  int Refuse(const Ticket& ticket, std::uint8_t status);
  int AskSa(const Ticket& ticket, ibv_path_record wanted);
  // Refuses all who wait. The endpoint may then go.
  void Close();

  // Adds to one of the ACM_CNTR counters, both the endpoint's and ibacm's own.
  void Count(int counter);
  std::uint64_t count(int counter) const { return counters_[counter]; }

 private:
  struct Query;
  static void OnSaAnswer(acm_sa_mad* mad);
  std::optional<Ticket> Take(const Query* query);

  const acm_endpoint& endpoint_;
  std::array<std::atomic<std::uint64_t>, ACM_MAX_COUNTER> counters_{};
  std::mutex mutex_;
  std::map<const Query*, Ticket> waiting_;  // Under mutex_.
};

}  // namespace mapclient::acm
