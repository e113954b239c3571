// The provider that ibacm loads. ibacm calls all of it from its main thread.
#include <endian.h>

#include <cerrno>
#include <cstring>
#include <new>

#include "libmapclient/integrations/ibacm/desk.h"
#include "libmapclient/integrations/ibacm/records.h"

namespace mapclient::acm {
namespace {

using std::chrono::steady_clock;
using std::chrono::system_clock;

// A watch would not do: it tells of new epochs, but not of confirmations or of new subnets.
constexpr std::chrono::milliseconds kLookAgain{100};

// A local port and its map. It outlasts ibacm's closing and opening it at each change.
class Port {
 public:
  explicit Port(const acm_port& port) : port_(port) {}

  const OwnPort& own() const { return own_; }

  const LocalMap& Map() {
    if (steady_clock::now() < look_at_) return map_;
    look_at_ = steady_clock::now() + kLookAgain;
    ibv_port_attr attributes{};
    const bool is_active = ibv_query_port(port_.dev->verbs, port_.port_num, &attributes) == 0 &&
                           attributes.state == IBV_PORT_ACTIVE;
    own_.lid = is_active ? attributes.lid : 0;
    own_.lmc = attributes.lmc;
    acm_get_gid(const_cast<acm_port*>(&port_), 0, &own_.gid);
    map_ = OpenLocalMap(own_, system_clock::now());
    const char* const news = map_.doubt ? map_.doubt : "the map is in use";
    if (news != logged_) {
      acm_write(0, "mapperd: %s port %d: %s%s\n", port_.dev->verbs->device->name, port_.port_num,
                map_.doubt ? "the SA is asked, since " : "", news);
      logged_ = news;
    }
    return map_;
  }

  // Whatever did this may have changed other ports too, and mapperd may not have been there to see.
  void Disturb() {
    own_.disturbed_at = system_clock::now();
    map_ = {};
    look_at_ = {};
  }

 private:
  const acm_port& port_;
  OwnPort own_;
  LocalMap map_;
  steady_clock::time_point look_at_{};
  const char* logged_ = nullptr;
};

// A port in one partition. It is the context of its addresses too.
struct Endpoint {
  Port& port;
  std::uint16_t pkey;
  std::shared_ptr<Desk> desk;
};

// A client's message, which ibacm has checked.
struct Request {
  Ticket ticket;
  std::optional<acm_ep_addr_data> destination;  // Unless `wanted` names it.
  ibv_path_record wanted{};
  std::uint32_t flags = 0;
};

Request Read(const acm_msg& message, std::uint64_t client) {
  std::array<acm_ep_addr_data, ACM_MSG_DATA_LENGTH / ACM_MSG_EP_LENGTH> parts{};
  std::memcpy(parts.data(), message.data, sizeof parts);
  Request request{.ticket = {.client = client, .header = message.hdr}};
  if (parts[0].type == ACM_EP_INFO_PATH) {
    request.wanted = parts[0].info.path;
    request.flags = parts[0].flags;
    return request;
  }
  if (message.hdr.src_out != 0 && message.hdr.src_index < parts.size()) {
    request.ticket.chosen_source = parts[message.hdr.src_index];
  }
  const std::size_t count = (message.hdr.length - ACM_MSG_HDR_LENGTH) / ACM_MSG_EP_LENGTH;
  for (std::size_t i = 0; i < count; ++i) {
    // librdmacm adds a path record if its caller has hints for the route.
    if (parts[i].type == ACM_EP_INFO_PATH) request.wanted = parts[i].info.path;
    request.flags |= parts[i].flags;
  }
  request.destination = parts[message.hdr.dst_index];
  return request;
}

int Serve(Endpoint& endpoint, Request& request) {
  Desk& desk = *endpoint.desk;
  const LocalMap& map = endpoint.port.Map();
  const OwnPort& own = endpoint.port.own();
  ibv_path_record& wanted = request.wanted;
  if (request.destination) {
    if (request.destination->type > ACM_EP_INFO_ADDRESS_IP6) {
      return desk.Refuse(request.ticket, ACM_STATUS_EDESTTYPE);
    }
    // The SA knows no names. After a refusal, rdma_cm finds the GID itself and has the kernel ask.
    const std::optional<ibv_gid> gid =
        map.snapshot ? Locate(*map.snapshot, own, *request.destination) : std::nullopt;
    if (!gid) return desk.Refuse(request.ticket, ACM_STATUS_ENODATA);
    desk.Count(ACM_CNTR_ADDR_CACHE);
    wanted.dgid = *gid;
    wanted.reversible_numpath |= IBV_PATH_RECORD_REVERSIBLE;
    // Only here is the endpoint the client's choice. For a record with no P_Key, ibacm takes any.
    if (wanted.pkey == 0) wanted.pkey = htobe16(endpoint.pkey);
  }
  if (IsBlank(wanted.sgid)) wanted.sgid = own.gid;

  if ((request.flags & ACM_FLAGS_QUERY_SA) != 0) return desk.AskSa(request.ticket, wanted);
  if (const auto record = map.doubt ? std::nullopt : RecordFor(*map.snapshot, own, wanted)) {
    desk.Count(ACM_CNTR_ROUTE_CACHE);
    return desk.Answer(request.ticket, *record);
  }
  if ((request.flags & ACM_FLAGS_NODELAY) != 0) {
    return desk.Refuse(request.ticket, ACM_STATUS_ENODATA);
  }
  return desk.AskSa(request.ticket, wanted);
}

// ---- What ibacm calls. No exception may reach it. ----

int Resolve(void* context, acm_msg* message, std::uint64_t client) {
  Endpoint& endpoint = *static_cast<Endpoint*>(context);
  Request request = Read(*message, client);
  endpoint.desk->Count(ACM_CNTR_RESOLVE);
  try {
    return Serve(endpoint, request);
  } catch (const std::bad_alloc&) {
    return endpoint.desk->Refuse(request.ticket, ACM_STATUS_ENOMEM);
  }
}

int OpenPort(const acm_port* port, void* /*device*/, void** context) try {
  static std::map<const acm_port*, Port> ports;  // ibacm never frees one.
  *context = &ports.try_emplace(port, *port).first->second;
  return 0;
} catch (const std::bad_alloc&) {
  return ENOMEM;
}

void ClosePort(void* context) { static_cast<Port*>(context)->Disturb(); }

// ibacm passes on only the event by which a subnet manager announces that it is new.
int HandleEvent(void* context, ibv_event_type /*type*/) {
  static_cast<Port*>(context)->Disturb();
  return 0;
}

int OpenEndpoint(const acm_endpoint* endpoint, void* port, void** context) try {
  *context =
      new Endpoint{*static_cast<Port*>(port), endpoint->pkey, std::make_shared<Desk>(*endpoint)};
  return 0;
} catch (const std::bad_alloc&) {
  return ENOMEM;
}

void CloseEndpoint(void* context) {
  const std::unique_ptr<Endpoint> endpoint(static_cast<Endpoint*>(context));
  endpoint->desk->Close();
}

int AddAddress(const acm_address* /*address*/, void* endpoint, void** context) {
  *context = endpoint;
  return 0;
}

void ReadCounters(void* context, std::uint64_t* values, std::uint8_t* count) {
  for (*count = 0; *count < ACM_MAX_COUNTER; ++*count) {
    values[*count] = htobe64(static_cast<Endpoint*>(context)->desk->count(*count));
  }
}

acm_provider provider = {
    .size = sizeof(acm_provider),
    .version = ACM_PROV_VERSION,
    .name = "mapperd",
    .open_device = [](const acm_device*, void**) { return 0; },
    .close_device = [](void*) {},
    .open_port = OpenPort,
    .close_port = ClosePort,
    .open_endpoint = OpenEndpoint,
    .close_endpoint = CloseEndpoint,
    .add_address = AddAddress,
    .remove_address = [](void*) {},
    .resolve = Resolve,
    .query = Resolve,  // Its message has ACM_FLAGS_QUERY_SA.
    .handle_event = HandleEvent,
    .query_perf = ReadCounters,
};

}  // namespace
}  // namespace mapclient::acm

MAPC_API int provider_query(acm_provider** info, std::uint32_t* version) {
  *info = &mapclient::acm::provider;
  *version = ACM_PROV_VERSION;
  return 0;
}
