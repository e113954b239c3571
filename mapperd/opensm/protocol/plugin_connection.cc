#include "mapperd/opensm/protocol/plugin_connection.h"

#include <endian.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "proto/opensm.pb.h"

namespace mapperd::opensm {
namespace {

constexpr std::uint32_t kMaxMessageBytes = 1U << 30;  // Above 16,000 switches by 49,151 LIDs.

sockaddr_un AddressOf(const std::filesystem::path& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.native().copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

bool ReceiveAll(const Descriptor& socket, char* into, std::size_t size) {
  while (size > 0) {
    const ssize_t got = TEMP_FAILURE_RETRY(recv(socket.get(), into, size, MSG_WAITALL));
    if (got <= 0) return false;
    into += got;
    size -= got;
  }
  return true;
}

template <typename Range>
bool Ascends(const Range& range) {
  return std::ranges::adjacent_find(range, std::greater_equal<>()) == range.end();
}

}  // namespace

void PluginConnection::HangUp() { shutdown(socket_.get(), SHUT_RDWR); }

void PluginConnection::Send(const google::protobuf::MessageLite& message) {
  std::uint32_t length = 0;
  std::string frame(sizeof length, '\0');
  message.AppendToString(&frame);
  length = htole32(frame.size() - sizeof length);
  std::memcpy(frame.data(), &length, sizeof length);

  const bool is_queued = sender_.Add([this, frame = std::move(frame)] {
    for (std::string_view rest = frame; !rest.empty();) {
      const ssize_t sent =
          TEMP_FAILURE_RETRY(send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL));
      if (sent < 0) return HangUp();
      rest.remove_prefix(sent);
    }
  });
  if (!is_queued) HangUp();
}

bool PluginConnection::Receive(google::protobuf::MessageLite& message) {
  std::uint32_t length = 0;
  if (!ReceiveAll(socket_, reinterpret_cast<char*>(&length), sizeof length)) return false;
  if (le32toh(length) > kMaxMessageBytes) return false;
  std::string bytes(le32toh(length), '\0');
  return ReceiveAll(socket_, bytes.data(), bytes.size()) && message.ParseFromString(bytes);
}

Descriptor Connect(const std::filesystem::path& path) {
  // Without a time limit, a stopped daemon's full backlog would hold the caller for ever.
  constexpr timeval kTimeout{.tv_sec = 1};
  constexpr timeval kForever{};
  Descriptor connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_un address = AddressOf(path);
  setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &kTimeout, sizeof kTimeout);
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return Descriptor();
  }
  setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &kForever, sizeof kForever);
  return connection;
}

absl::StatusOr<Descriptor> Listen(const std::filesystem::path& path) {
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_un address = AddressOf(path);
  unlink(path.c_str());
  // Nobody can connect before listen(), by when the mode is set.
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      chmod(path.c_str(), 0600) != 0 || listen(listener.get(), 8) != 0) {
    return FileError("listen on", path);
  }
  return listener;
}

void MakePatch(const Routes& from, const Routes& to, RoutesPatch& patch) {
  if (from.switches != to.switches || from.destinations != to.destinations) {
    RoutesPatch::Shape& shape = *patch.mutable_shape();
    for (const Guid node : to.switches) shape.add_switches(Raw(node));
    for (const Destination& destination : to.destinations) {
      shape.add_ports(Raw(destination.port));
      shape.mutable_offsets()->push_back(static_cast<char>(destination.offset));
    }
  }
  const Routes base = Align(from, to.switches, to.destinations);
  for (std::uint32_t i = 0; i < to.columns.size(); ++i) {
    if (SameColumn(base.columns[i], to.columns[i])) continue;
    patch.add_columns(i);
    patch.add_entries(to.columns[i]->data(), to.columns[i]->size());
  }
}

std::optional<Routes> ApplyPatch(const Routes& from, const RoutesPatch& patch) {
  Routes routes = from;
  if (patch.has_shape()) {
    const RoutesPatch::Shape& shape = patch.shape();
    if (std::cmp_not_equal(shape.offsets().size(), shape.ports_size())) return std::nullopt;
    std::vector<Guid> switches;
    std::vector<Destination> destinations;
    for (const std::uint64_t node : shape.switches()) switches.push_back(Guid{node});
    for (const char offset : shape.offsets()) {
      destinations.push_back({Guid{shape.ports(static_cast<int>(destinations.size()))},
                              static_cast<std::uint8_t>(offset)});
    }
    if (!Ascends(switches) || !Ascends(destinations)) return std::nullopt;
    routes = Align(from, switches, std::move(destinations));
  }
  if (patch.columns_size() != patch.entries_size()) return std::nullopt;
  for (int i = 0; i < patch.columns_size(); ++i) {
    const std::string& bytes = patch.entries(i);
    if (patch.columns(i) >= routes.columns.size() || bytes.size() != routes.switches.size()) {
      return std::nullopt;
    }
    const auto* first = reinterpret_cast<const PortNum*>(bytes.data());
    routes.columns[patch.columns(i)] = MakeColumn(Entries(first, first + bytes.size()));
  }
  return routes;
}

void Pack(std::span<const Address> addresses, Addresses& message) {
  for (const Address& address : addresses) {
    message.add_ports(Raw(address.port));
    message.add_lids(Raw(address.lid));
    message.mutable_lmcs()->push_back(static_cast<char>(address.lmc));
  }
}

std::vector<Address> Unpack(const Addresses& message) {
  constexpr int kLmcBits = 7;
  std::vector<Address> addresses;
  const int count = std::min(
      {message.ports_size(), message.lids_size(), static_cast<int>(message.lmcs().size())});
  addresses.reserve(count);
  for (int i = 0; i < count; ++i) {
    addresses.push_back({Guid{message.ports(i)}, static_cast<Lid>(message.lids(i)),
                         static_cast<std::uint8_t>(message.lmcs()[i] & kLmcBits)});
  }
  return addresses;
}

void Pack(std::span<const PortId> ports, Ports& message) {
  for (const PortId& port : ports) {
    message.add_nodes(Raw(port.node));
    message.mutable_numbers()->push_back(static_cast<char>(port.port));
  }
}

std::vector<PortId> Unpack(const Ports& message) {
  std::vector<PortId> ports;
  const int count = std::min(message.nodes_size(), static_cast<int>(message.numbers().size()));
  ports.reserve(count);
  for (int i = 0; i < count; ++i) {
    ports.push_back({Guid{message.nodes(i)}, static_cast<PortNum>(message.numbers()[i])});
  }
  return ports;
}

}  // namespace mapperd::opensm
