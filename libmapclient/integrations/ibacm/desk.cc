#include "libmapclient/integrations/ibacm/desk.h"

#include <endian.h>

#include <cstring>

namespace mapclient::acm {
namespace {

void Append(acm_msg& message, const acm_ep_addr_data& part) {
  std::memcpy(message.data + message.hdr.length - ACM_MSG_HDR_LENGTH, &part, sizeof part);
  message.hdr.length += sizeof part;
}

int Send(const Ticket& ticket, std::uint8_t status, const ibv_path_record* path) {
  acm_msg message{};
  message.hdr = {.version = ticket.header.version,
                 .opcode = static_cast<std::uint8_t>(ticket.header.opcode | ACM_OP_ACK),
                 .status = status,
                 .length = ACM_MSG_HDR_LENGTH,
                 .tid = ticket.header.tid};
  if (path) {
    const bool has_way_back = (path->reversible_numpath & IBV_PATH_RECORD_REVERSIBLE) != 0;
    acm_ep_addr_data part{.flags = IBV_PATH_FLAG_PRIMARY, .type = ACM_EP_INFO_PATH};
    part.flags |=
        has_way_back ? IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_BIDIRECTIONAL : IBV_PATH_FLAG_OUTBOUND;
    part.info.path = *path;
    Append(message, part);
    if (ticket.chosen_source) Append(message, *ticket.chosen_source);
  }
  return acm_resolve_response(ticket.client, &message);
}

void WriteQuery(ibv_path_record& wanted, umad_sa_packet& packet) {
  static std::uint32_t last_transaction = 0;  // The upper half is the kernel's.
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

struct Desk::Query {
  ~Query() {
    if (mad) acm_free_sa_mad(mad);
  }

  std::shared_ptr<Desk> desk;
  acm_sa_mad* mad = nullptr;
};

void Desk::Count(int counter) {
  ++counters_[counter];
  // ibacm counts requests itself, and failures as they are sent.
  if (counter > ACM_CNTR_NODATA) acm_increment_counter(counter);
}

int Desk::Answer(const Ticket& ticket, const ibv_path_record& path) {
  return Send(ticket, ACM_STATUS_SUCCESS, &path);
}

int Desk::Refuse(const Ticket& ticket, std::uint8_t status) {
  Count(status == ACM_STATUS_ENODATA ? ACM_CNTR_NODATA : ACM_CNTR_ERROR);
  return Send(ticket, status, nullptr);
}

int Desk::AskSa(const Ticket& ticket, ibv_path_record wanted) {
  std::unique_lock lock(mutex_);
  if (waiting_.size() >= kMaxWaiting) return Refuse(ticket, ACM_STATUS_ENOMEM);
  auto query = std::make_unique<Query>();
  query->desk = shared_from_this();
  query->mad = acm_alloc_sa_mad(&endpoint_, query.get(), OnSaAnswer);
  if (!query->mad) return Refuse(ticket, ACM_STATUS_ENOMEM);
  WriteQuery(wanted, query->mad->sa_mad);
  waiting_.emplace(query.get(), ticket);
  lock.unlock();

  Count(ACM_CNTR_ROUTE_QUERY);
  Query* const sent = query.release();  // OnSaAnswer may free it before the next call returns.
  if (acm_send_sa_mad(sent->mad) == 0) return 0;
  query.reset(sent);
  Take(sent);
  return Refuse(ticket, ACM_STATUS_ENOTCONN);
}

void Desk::OnSaAnswer(acm_sa_mad* mad) {
  const std::unique_ptr<Query> query(static_cast<Query*>(mad->context));
  Desk& desk = *query->desk;
  const std::optional<Ticket> ticket = desk.Take(query.get());
  if (!ticket) return;
  if (mad->umad.status != 0) {
    desk.Refuse(*ticket, ACM_STATUS_ETIMEDOUT);
  } else if (mad->sa_mad.mad_hdr.status != 0) {
    desk.Refuse(*ticket, ACM_STATUS_ENODATA);
  } else {
    ibv_path_record path{};
    std::memcpy(&path, mad->sa_mad.data, sizeof path);
    desk.Answer(*ticket, path);
  }
}

std::optional<Ticket> Desk::Take(const Query* query) {
  const std::lock_guard lock(mutex_);
  const auto taken = waiting_.extract(query);
  return taken ? std::optional(taken.mapped()) : std::nullopt;
}

void Desk::Close() {
  const std::lock_guard lock(mutex_);
  for (const auto& [query, ticket] : waiting_) Refuse(ticket, ACM_STATUS_ENOTCONN);
  waiting_.clear();
}

}  // namespace mapclient::acm
