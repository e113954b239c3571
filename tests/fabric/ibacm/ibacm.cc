#include "tests/fabric/ibacm/ibacm.h"

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "fmt/core.h"

namespace mapperd::test {
namespace {

constexpr char kSocket[] = "/run/ibacm-unix.sock";

// Returns a socket that `attach` has bound or connected to `path`. Reads time out after kDeadline.
Descriptor UnixSocket(int type, decltype(&connect) attach, const std::filesystem::path& path) {
  Descriptor made(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  const timeval deadline{.tv_sec = kDeadline.count()};
  setsockopt(made.get(), SOL_SOCKET, SO_RCVTIMEO, &deadline, sizeof deadline);
  sockaddr_un address{.sun_family = AF_UNIX};
  path.string().copy(address.sun_path, sizeof address.sun_path - 1);
  if (attach(made.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    Must(FileError("reach", path));
  }
  return made;
}

std::string BytesOf(const auto& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

void SendTo(const Descriptor& socket, const std::string& bytes) {
  if (send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) < 0) {
    Must(FileError("write to", "ibacm"));
  }
}

std::string ReceiveFrom(const Descriptor& socket) {
  std::string bytes(sizeof(acm_msg), '\0');
  const ssize_t size = recv(socket.get(), bytes.data(), bytes.size(), 0);
  if (size <= 0) throw std::runtime_error("ibacm does not answer");
  return bytes.substr(0, size);
}

PathFields FieldsAt(const std::string& bytes, std::size_t offset) {
  ibv_path_record path{};
  if (bytes.size() < offset + sizeof path) return {};
  std::memcpy(&path, bytes.data() + offset, sizeof path);
  return FieldsOf(path);
}

std::string Attribute(std::uint16_t type, const auto& value) {
  std::string bytes = BytesOf(nlattr{NLA_HDRLEN + sizeof value, type}) + BytesOf(value);
  bytes.resize(NLA_ALIGN(bytes.size()));
  return bytes;
}

}  // namespace

PathFields FieldsOf(const ibv_path_record& path) {
  const auto text = [](const ibv_gid& gid) {
    std::array<char, INET6_ADDRSTRLEN> buffer{};
    return std::string(inet_ntop(AF_INET6, gid.raw, buffer.data(), buffer.size()));
  };
  using std::to_string;
  return {{"service_id", to_string(be64toh(path.service_id))},
          {"dgid", text(path.dgid)},
          {"sgid", text(path.sgid)},
          {"dlid", to_string(be16toh(path.dlid))},
          {"slid", to_string(be16toh(path.slid))},
          {"hop_flow_raw", to_string(be32toh(path.flowlabel_hoplimit))},
          {"tclass", to_string(path.tclass)},
          {"num_path_revers", to_string(path.reversible_numpath)},
          {"pkey", to_string(be16toh(path.pkey))},
          {"qos_class", to_string(be16toh(path.qosclass_sl) >> 4)},
          {"sl", to_string(be16toh(path.qosclass_sl) & 15)},
          {"mtu", to_string(path.mtu)},
          {"rate", to_string(path.rate)},
          {"pkt_life", to_string(path.packetlifetime)},
          {"preference", to_string(path.preference)},
          {"resv2", to_string(std::ranges::max(path.reserved))}};
}

PathFields ParseFields(const std::string& text) {
  PathFields fields;
  for (const absl::string_view raw : absl::StrSplit(text, '\n')) {
    const std::string line(absl::StripAsciiWhitespace(raw));
    const std::size_t end = line.find_first_of(".:");
    const std::size_t start = line.find_first_not_of(".: ", end);
    if (start == std::string::npos || !absl::ascii_isspace(raw[0])) continue;
    const std::string value = line.substr(start);
    const bool is_gid = value.find(':') != std::string::npos;
    fields.emplace(line.substr(0, end), is_gid ? value : std::to_string(std::stoull(value, {}, 0)));
  }
  return fields;
}

AcmClient::AcmClient() : socket_(UnixSocket(SOCK_STREAM, connect, kSocket)) {}

void AcmClient::Send(const std::vector<acm_ep_addr_data>& parts) {
  acm_hdr header{.version = ACM_VERSION, .opcode = ACM_OP_RESOLVE};
  header.length = ACM_MSG_HDR_LENGTH + parts.size() * ACM_MSG_EP_LENGTH;
  std::string bytes = BytesOf(header);
  for (const acm_ep_addr_data& part : parts) bytes += BytesOf(part);
  SendTo(socket_, bytes);
}

PathFields AcmClient::Receive() {
  const std::string bytes = ReceiveFrom(socket_);
  status_ = static_cast<std::uint8_t>(bytes.at(offsetof(acm_hdr, status)));
  return FieldsAt(bytes, ACM_MSG_HDR_LENGTH + offsetof(acm_ep_addr_data, info));
}

Ibacm::Ibacm(Simulator& simulator, Guid node, const std::filesystem::path& run_dir,
             const std::string& addresses) {
  // Neither LD_PRELOAD nor ibacm's options can name a path with a space.
  std::filesystem::create_symlink(Built("lib/ibacm"), folder_ / "providers");
  std::filesystem::create_symlink(Built("test-bin/libibacm-stand-in.so"), folder_ / "stand-in.so");
  std::ofstream(folder_ / "addresses") << addresses;
  std::ofstream(folder_ / "sa-queries").flush();
  std::ofstream(folder_ / "options")
      << "log_file log\nlog_level 2\nlock_file lock\nserver_mode unix\nsupport_ips_in_addr_cfg 1\n"
         "provider_lib_path providers\nprovider mapperd default\n";
  Command command =
      Must(simulator.At(node, {IBACM_PROGRAM, "-P", "-A", "addresses", "-O", "options"}));
  command.directory = folder_.path();
  command.environment["LD_PRELOAD"].insert(0, "./stand-in.so:");
  command.environment["IBACM_STAND_IN_DIR"] = folder_.path();
  command.environment["MAPPERD_RUN_DIR"] = run_dir;
  // Freed memory is overwritten at once, so that a use after free shows.
  command.environment["GLIBC_TUNABLES"] = "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0";
  process_ = Must(Process::Start(command));
  const auto is_up = [&] { return std::filesystem::exists(folder_ / "netlink"); };
  if (!WaitUntil([&] { return is_up() || !process_->Running(); }) || !is_up()) {
    throw std::runtime_error("ibacm did not start:\n" + EndOf(Log()));
  }
}

std::string Ibacm::Log() const { return ReadLog(folder_ / "log"); }

std::size_t Ibacm::SaQueries() const { return std::filesystem::file_size(folder_ / "sa-queries"); }

void Ibacm::Raise(ibv_event_type event, ibv_port_state state, Lid lid) {
  const std::size_t before = Log().size();
  SendTo(UnixSocket(SOCK_DGRAM, connect, folder_ / "events"),
         fmt::format("{} {} {}", static_cast<int>(event), static_cast<int>(state), Raw(lid)));
  // ibacm handles events and requests on one thread, so it is enough to see that it has begun on
  // the event.
  if (!WaitUntil([&] { return Log().find("processing async", before) != std::string::npos; })) {
    throw std::runtime_error("ibacm ignores an event:\n" + EndOf(Log()));
  }
}

std::string Ibacm::Acme(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), {IB_ACME_PROGRAM, "-S", kSocket});
  return Must(Run({.argv = std::move(arguments), .directory = folder_.path()})).output;
}

PathFields Ibacm::AskAsLibrdmacm(const std::string& address) const {
  return FieldsAt(Must(OutputOf({.argv = {Built("test-bin/ibacm-rdma-cm"), address},
                                 .environment = {{"LD_PRELOAD", "./stand-in.so"}},
                                 .directory = folder_.path()})),
                  0);
}

PathFields Ibacm::AskAsKernel(const ibv_gid& from, const ibv_gid& to, std::uint16_t pkey) const {
  const std::string body =
      BytesOf(rdma_ls_resolve_header{.port_num = 1, .path_use = LS_RESOLVE_PATH_USE_GMP}) +
      std::string(NLMSG_ALIGN(sizeof(rdma_ls_resolve_header)) - sizeof(rdma_ls_resolve_header), 0) +
      Attribute(LS_NLA_TYPE_DGID, to) + Attribute(LS_NLA_TYPE_SGID, from) +
      Attribute(LS_NLA_TYPE_TCLASS, std::uint8_t{0}) + Attribute(LS_NLA_TYPE_PKEY, pkey);
  const nlmsghdr header{.nlmsg_len = static_cast<std::uint32_t>(NLMSG_HDRLEN + body.size()),
                        .nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_RESOLVE)};
  std::filesystem::remove(folder_ / "kernel");
  const Descriptor kernel = UnixSocket(SOCK_DGRAM, bind, folder_ / "kernel");
  SendTo(UnixSocket(SOCK_DGRAM, connect, folder_ / "netlink"), BytesOf(header) + body);
  return FieldsAt(ReceiveFrom(kernel), NLMSG_HDRLEN + NLA_HDRLEN + offsetof(ibv_path_data, path));
}

}  // namespace mapperd::test
