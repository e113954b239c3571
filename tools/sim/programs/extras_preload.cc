// Preloaded after ibsim's shim, this makes up for two things that ibsim lacks.
//
// MAPPERD_EXTRA_REPORTS: ibsim gives an unasked datagram for queue pair 1 only to a subnet manager,
// so no other client gets a Report. It does deliver to any higher number. So between the shim and
// ibsim, the client's number for the subnet administrator's class becomes 2. Nothing else is faked:
// OpenSM takes the subscriptions and sends the Reports, and ibsim routes them.
//
// MAPPERD_EXTRA_ADAPTIVE: ibsim's switches ignore the question whether they route adaptively. While
// the file of this name exists, they all seem to say yes.
#include <dlfcn.h>
#include <endian.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace {

constexpr std::uint8_t kQueuePair = 2;

// The two messages that the shim writes to ibsim.
struct Control {
  static constexpr std::uint32_t kMagic = 0xdeadbeef;
  static constexpr std::uint32_t kConnect = 1;
  std::uint32_t magic, client, type, length;
  std::uint32_t process, queue_pair;
  std::array<char, 56> rest;
};
struct Carried {
  std::uint32_t to_lid, from_lid, to_queue_pair, from_queue_pair, status;
  std::uint64_t length;
  umad_sa_packet packet;
};

bool Renumber(Control& control) {
  control.queue_pair = kQueuePair;
  return control.magic == Control::kMagic && control.type == Control::kConnect;
}

bool Renumber(Carried& carried) {
  constexpr std::size_t kInformInfoQueuePair = 30;  // Its last byte.
  const umad_hdr& header = carried.packet.mad_hdr;
  if (be16toh(header.attr_id) == UMAD_ATTR_INFORM_INFO) {
    std::uint8_t& number = carried.packet.data[kInformInfoQueuePair];
    if (number == 1) number = kQueuePair;
  }
  const bool is_from_one = be32toh(carried.from_queue_pair) == 1;
  carried.from_queue_pair = htobe32(kQueuePair);
  return is_from_one && header.base_version == UMAD_BASE_VERSION &&
         header.mgmt_class == UMAD_CLASS_SUBN_ADM;
}

template <typename Message>
ssize_t WriteRenumbered(int fd, const void* bytes) {
  Message message{};
  std::memcpy(&message, bytes, sizeof message);
  return syscall(SYS_write, fd, Renumber(message) ? &message : bytes, sizeof message);
}

}  // namespace

extern "C" ssize_t write(int fd, const void* buf, size_t n) {
  static const bool renumbers = std::getenv("MAPPERD_EXTRA_REPORTS") != nullptr;
  if (renumbers && n == sizeof(Control)) return WriteRenumbered<Control>(fd, buf);
  if (renumbers && n == sizeof(Carried)) return WriteRenumbered<Carried>(fd, buf);
  return syscall(SYS_write, fd, buf, n);
}

extern "C" int umad_recv(int portid, void* umad, int* length, int timeout_ms) {
  static const auto real = reinterpret_cast<decltype(&umad_recv)>(dlsym(RTLD_NEXT, "umad_recv"));
  static const char* const flag = std::getenv("MAPPERD_EXTRA_ADAPTIVE");
  const int agent = real(portid, umad, length, timeout_ms);
  auto& smp = *static_cast<umad_smp*>(umad_get_mad(umad));
  if (agent >= 0 && flag != nullptr && be16toh(smp.attr_id) == 0xff20 && access(flag, F_OK) == 0) {
    static_cast<ib_user_mad*>(umad)->status = 0;
    smp.method = UMAD_METHOD_GET_RESP;
    smp.data[3] = 1;
  }
  return agent;
}
