// The provider that ibacm loads. ibacm calls every function here from its main thread.
#include <endian.h>

#include <cerrno>
#include <cstring>
#include <new>

#include "libmapclient/integrations/ibacm/local_map.h"
#include "libmapclient/integrations/ibacm/resolver.h"

namespace mapclient::acm {
namespace {

using std::chrono::steady_clock;
using std::chrono::system_clock;

// The map is reopened at this interval. A mapc_watch would report new epochs, but not confirmations
// or new subnets.
constexpr std::chrono::milliseconds kRefreshInterval{100};

// A local port and its map. ibacm closes and reopens a port at each change, and this object
// outlives that.
class Port {
 public:
  explicit Port(const acm_port& port) : port_(port) {}

  const OwnPort& own() const { return own_; }

  const LocalMap& Map() {
    if (steady_clock::now() < refresh_at_) return map_;
    refresh_at_ = steady_clock::now() + kRefreshInterval;
    ibv_port_attr attributes{};
    const bool is_active = ibv_query_port(port_.dev->verbs, port_.port_num, &attributes) == 0 &&
                           attributes.state == IBV_PORT_ACTIVE;
    own_.lid = is_active ? attributes.lid : 0;
    own_.lmc = attributes.lmc;
    acm_get_gid(const_cast<acm_port*>(&port_), 0, &own_.gid);
    map_ = OpenLocalMap(own_, system_clock::now());
    const char* const message = map_.why_no_paths ? map_.why_no_paths : "the map is in use";
    if (message != logged_) {
      acm_write(0, "mapperd: %s port %d: %s%s\n", port_.dev->verbs->device->name, port_.port_num,
                map_.why_no_paths ? "the SA is asked, since " : "", message);
      logged_ = message;
    }
    return map_;
  }

  // Stops using the map for paths until mapperd has confirmed it again. The event may have changed
  // other ports too, and mapperd may have been down at the time.
  void Invalidate() {
    own_.changed_at = system_clock::now();
    map_ = {};
    refresh_at_ = {};
  }

 private:
  const acm_port& port_;
  OwnPort own_;
  LocalMap map_;
  steady_clock::time_point refresh_at_{};
  const char* logged_ = nullptr;
};

// A port in one partition. It is also the context that ibacm passes for each of its addresses.
struct Endpoint {
  Port& port;
  std::uint16_t pkey;
  std::shared_ptr<Resolver> resolver;
};

// A client's message, which ibacm has checked.
struct Request {
  ReplyContext reply_to;
  std::optional<acm_ep_addr_data> destination;  // Empty if `wanted` names the destination.
  ibv_path_record wanted{};
  std::uint32_t flags = 0;
};

Request ParseRequest(const acm_msg& message, std::uint64_t client) {
  std::array<acm_ep_addr_data, ACM_MSG_DATA_LENGTH / ACM_MSG_EP_LENGTH> parts{};
  std::memcpy(parts.data(), message.data, sizeof parts);
  Request request{.reply_to = {.client = client, .header = message.hdr}};
  if (parts[0].type == ACM_EP_INFO_PATH) {
    request.wanted = parts[0].info.path;
    request.flags = parts[0].flags;
    return request;
  }
  if (message.hdr.src_out != 0 && message.hdr.src_index < parts.size()) {
    request.reply_to.chosen_source = parts[message.hdr.src_index];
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
  Resolver& resolver = *endpoint.resolver;
  const LocalMap& map = endpoint.port.Map();
  const OwnPort& own = endpoint.port.own();
  ibv_path_record& wanted = request.wanted;
  if (request.destination) {
    if (request.destination->type > ACM_EP_INFO_ADDRESS_IP6) {
      return resolver.Refuse(request.reply_to, ACM_STATUS_EDESTTYPE);
    }
    // The SA cannot resolve names or IP addresses. If we refuse, rdma_cm finds the GID by itself,
    // and has the kernel query the SA.
    const std::optional<ibv_gid> gid =
        map.snapshot ? FindGid(*map.snapshot, own, *request.destination) : std::nullopt;
    if (!gid) return resolver.Refuse(request.reply_to, ACM_STATUS_ENODATA);
    resolver.Count(ACM_CNTR_ADDR_CACHE);
    wanted.dgid = *gid;
    wanted.reversible_numpath |= IBV_PATH_RECORD_REVERSIBLE;
    // With an address as its destination, the client has chosen the endpoint, so its P_Key applies.
    // For a bare path record without a P_Key, ibacm picks any endpoint.
    if (wanted.pkey == 0) wanted.pkey = htobe16(endpoint.pkey);
  }
  if (IsBlank(wanted.sgid)) wanted.sgid = own.gid;

  if ((request.flags & ACM_FLAGS_QUERY_SA) != 0) return resolver.AskSa(request.reply_to, wanted);
  if (const auto record = map.why_no_paths ? std::nullopt : RecordFor(*map.snapshot, own, wanted)) {
    resolver.Count(ACM_CNTR_ROUTE_CACHE);
    return resolver.Answer(request.reply_to, *record);
  }
  if ((request.flags & ACM_FLAGS_NODELAY) != 0) {
    return resolver.Refuse(request.reply_to, ACM_STATUS_ENODATA);
  }
  return resolver.AskSa(request.reply_to, wanted);
}

// ---- What ibacm calls. No exception may reach it. ----

int Resolve(void* context, acm_msg* message, std::uint64_t client) {
  Endpoint& endpoint = *static_cast<Endpoint*>(context);
  Request request = ParseRequest(*message, client);
  endpoint.resolver->Count(ACM_CNTR_RESOLVE);
  try {
    return Serve(endpoint, request);
  } catch (const std::bad_alloc&) {
    return endpoint.resolver->Refuse(request.reply_to, ACM_STATUS_ENOMEM);
  }
}

int OpenPort(const acm_port* port, void* /*device*/, void** context) try {
  static std::map<const acm_port*, Port> ports;  // ibacm never frees an acm_port.
  *context = &ports.try_emplace(port, *port).first->second;
  return 0;
} catch (const std::bad_alloc&) {
  return ENOMEM;
}

void ClosePort(void* context) { static_cast<Port*>(context)->Invalidate(); }

// ibacm passes on only the event with which a new subnet manager announces itself.
int HandleEvent(void* context, ibv_event_type /*type*/) {
  static_cast<Port*>(context)->Invalidate();
  return 0;
}

int OpenEndpoint(const acm_endpoint* endpoint, void* port, void** context) try {
  *context = new Endpoint{*static_cast<Port*>(port), endpoint->pkey,
                          std::make_shared<Resolver>(*endpoint)};
  return 0;
} catch (const std::bad_alloc&) {
  return ENOMEM;
}

void CloseEndpoint(void* context) {
  const std::unique_ptr<Endpoint> endpoint(static_cast<Endpoint*>(context));
  endpoint->resolver->Close();
}

int AddAddress(const acm_address* /*address*/, void* endpoint, void** context) {
  *context = endpoint;
  return 0;
}

void ReadCounters(void* context, std::uint64_t* values, std::uint8_t* count) {
  for (*count = 0; *count < ACM_MAX_COUNTER; ++*count) {
    values[*count] = htobe64(static_cast<Endpoint*>(context)->resolver->count(*count));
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
    .query = Resolve,  // A query's message has ACM_FLAGS_QUERY_SA.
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
