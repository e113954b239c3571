#include "libmapclient/integrations/ibacm/resolver.h"

#include <endian.h>

#include <cstring>

namespace mapclient::acm {
namespace {

void Append(acm_msg& message, const acm_ep_addr_data& part) {
  std::memcpy(message.data + message.hdr.length - ACM_MSG_HDR_LENGTH, &part, sizeof part);
  message.hdr.length += sizeof part;
}

int Send(const ReplyContext& reply_to, std::uint8_t status, const ibv_path_record* path) {
  acm_msg message{};
  message.hdr = {.version = reply_to.header.version,
                 .opcode = static_cast<std::uint8_t>(reply_to.header.opcode | ACM_OP_ACK),
                 .status = status,
                 .length = ACM_MSG_HDR_LENGTH,
                 .tid = reply_to.header.tid};
  if (path) {
    const bool is_reversible = (path->reversible_numpath & IBV_PATH_RECORD_REVERSIBLE) != 0;
    acm_ep_addr_data part{.flags = IBV_PATH_FLAG_PRIMARY, .type = ACM_EP_INFO_PATH};
    part.flags |=
        is_reversible ? IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_BIDIRECTIONAL : IBV_PATH_FLAG_OUTBOUND;
    part.info.path = *path;
    Append(message, part);
    if (reply_to.chosen_source) Append(message, *reply_to.chosen_source);
  }
  return acm_resolve_response(reply_to.client, &message);
}

void WriteQuery(ibv_path_record& wanted, umad_sa_packet& packet) {
  static std::uint32_t last_transaction = 0;  // The kernel sets the upper 32 bits.
  packet.mad_hdr = {.base_version = UMAD_BASE_VERSION,
                    .mgmt_class = UMAD_CLASS_SUBN_ADM,
                    .class_version = UMAD_SA_CLASS_VERSION,
                    .method = UMAD_METHOD_GET,
                    .tid = htobe64(++last_transaction),
                    .attr_id = htobe16(UMAD_SA_ATTR_PATH_REC)};
  packet.comp_mask = acm_path_comp_mask(&wanted);
  std::memcpy(packet.data, &wanted, sizeof wanted);
}

}  // namespace

struct Resolver::Query {
  ~Query() {
    if (mad) acm_free_sa_mad(mad);
  }

  std::shared_ptr<Resolver> resolver;
  acm_sa_mad* mad = nullptr;
};

void Resolver::Count(int counter) {
  ++counters_[counter];
  // ibacm itself counts requests, and counts failures when it sends them.
  if (counter > ACM_CNTR_NODATA) acm_increment_counter(counter);
}

int Resolver::Answer(const ReplyContext& reply_to, const ibv_path_record& path) {
  return Send(reply_to, ACM_STATUS_SUCCESS, &path);
}

int Resolver::Refuse(const ReplyContext& reply_to, std::uint8_t status) {
  Count(status == ACM_STATUS_ENODATA ? ACM_CNTR_NODATA : ACM_CNTR_ERROR);
  return Send(reply_to, status, nullptr);
}

int Resolver::AskSa(const ReplyContext& reply_to, ibv_path_record wanted) {
  std::unique_lock lock(mutex_);
  if (waiting_.size() >= kMaxWaiting) return Refuse(reply_to, ACM_STATUS_ENOMEM);
  auto query = std::make_unique<Query>();
  query->resolver = shared_from_this();
  query->mad = acm_alloc_sa_mad(&endpoint_, query.get(), OnSaAnswer);
  if (!query->mad) return Refuse(reply_to, ACM_STATUS_ENOMEM);
  WriteQuery(wanted, query->mad->sa_mad);
  waiting_.emplace(query.get(), reply_to);
  lock.unlock();

  Count(ACM_CNTR_ROUTE_QUERY);
  // OnSaAnswer may free the query before acm_send_sa_mad returns.
  Query* const sent = query.release();
  if (acm_send_sa_mad(sent->mad) == 0) return 0;
  query.reset(sent);
  Take(sent);
  return Refuse(reply_to, ACM_STATUS_ENOTCONN);
}

void Resolver::OnSaAnswer(acm_sa_mad* mad) {
  const std::unique_ptr<Query> query(static_cast<Query*>(mad->context));
  Resolver& resolver = *query->resolver;
  const std::optional<ReplyContext> reply_to = resolver.Take(query.get());
  if (!reply_to) return;
  if (mad->umad.status != 0) {
    resolver.Refuse(*reply_to, ACM_STATUS_ETIMEDOUT);
  } else if (mad->sa_mad.mad_hdr.status != 0) {
    resolver.Refuse(*reply_to, ACM_STATUS_ENODATA);
  } else {
    ibv_path_record path{};
    std::memcpy(&path, mad->sa_mad.data, sizeof path);
    resolver.Answer(*reply_to, path);
  }
}

std::optional<ReplyContext> Resolver::Take(const Query* query) {
  const std::lock_guard lock(mutex_);
  const auto taken = waiting_.extract(query);
  return taken ? std::optional(taken.mapped()) : std::nullopt;
}

void Resolver::Close() {
  const std::lock_guard lock(mutex_);
  for (const auto& [query, reply_to] : waiting_) Refuse(reply_to, ACM_STATUS_ENOTCONN);
  waiting_.clear();
}

}  // namespace mapclient::acm
