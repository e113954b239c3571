#include "tools/sim/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <fstream>
#include <future>

#include "fmt/core.h"
#include "tools/sim/site.h"

namespace mapperd::test {
namespace {

// On a thread of its own, since the caller of unshare moves into what it makes.
Descriptor NewNamespace(int kinds) {
  return std::async(std::launch::async,
                    [kinds] {
                      if (unshare(kinds) != 0) return Descriptor();
                      return Descriptor(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
                    })
      .get();
}

}  // namespace

bool MayMakeNamespaces() { return static_cast<bool>(NewNamespace(CLONE_NEWNET | CLONE_NEWNS)); }

// Sockets that both have SO_REUSEADDR may share a port, as long as only one of them listens.
ReservedPort::ReservedPort() : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int yes = 1;
  if (bind(socket_.get(), generic, size) != 0 || getsockname(socket_.get(), generic, &size) != 0 ||
      setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0) {
    Must(FileError("reserve a port on", "127.0.0.1"));
  }
  number_ = ntohs(address.sin_port);
}

Network::Namespace::Namespace() : handle(NewNamespace(CLONE_NEWNET)) {
  if (!handle) throw std::runtime_error("cannot make a network namespace: that needs root");
}

std::string Network::Namespace::Path() const {
  return fmt::format("/proc/{}/fd/{}", getpid(), handle.get());
}

std::vector<std::string> Network::Namespace::Prefix() const {
  return {"nsenter", "--net=" + Path()};
}

void Network::Namespace::Ip(const std::string& lines) const {
  const ScratchDir scratch;
  Must(ReplaceFile(scratch / "batch", lines));
  Command command{.argv = Prefix()};
  command.argv.insert(command.argv.end(), {"ip", "-batch", scratch / "batch"});
  Must(OutputOf(command));
}

Network::Network(Network* neighbour)
    : switch_(neighbour ? neighbour->switch_ : std::make_shared<Namespace>()),
      number_(switch_->number++) {
  if (!neighbour) switch_->Ip("link add name whole up type bridge\n");
  switch_->Ip(fmt::format("link add name {} up type bridge\nlink add name {} up type bridge\n",
                          OnSwitch("apart"), OnSwitch("fabric")));
}

std::string Network::OnSwitch(const std::string& name) const {
  return fmt::format("{}.{}", name, number_);
}

void Network::Connect(const Namespace& host, const std::string& interface,
                      const std::string& address, const std::string& bridge,
                      const std::string& bridge_port) const {
  switch_->Ip(fmt::format("link add name {} master {} up type veth peer name {} netns {}\n",
                          OnSwitch(bridge_port), bridge, interface, host.Path()));
  // With no IPv6 address, a host does not report a change a second after it came up.
  host.Ip(fmt::format(
      "link set dev lo up\nlink set dev {0} addrgenmode none\naddress add {1}/16 dev {0}\n"
      "link set dev {0} up\n",
      interface, address));
}

Network::Host Network::Add(const std::string& name) {
  Namespace& host = hosts_[name];
  host.number = hosts_.size();
  host.address = fmt::format("10.73.{}.{}", 16 * number_ + host.number / 256, host.number % 256);
  Connect(host, "eth0", host.address, "whole", name);
  return Find(name);
}

std::string Network::AddFabricInterface(const std::string& name, const std::string& interface) {
  const Namespace& host = hosts_.at(name);
  std::string address = fmt::format("10.74.{}.{}", host.number / 256, host.number % 256);
  Connect(host, interface, address, OnSwitch("fabric"), "i" + name);
  // UCX ranks interfaces by speed and MTU, and settles a tie by their order in sysfs, which differs
  // from run to run. This way it always counts Ethernet among its choices.
  host.Ip(fmt::format("link set dev {} mtu 1400\n", interface));
  return address;
}

Network::Host Network::Find(const std::string& name) const {
  const Namespace& host = hosts_.at(name);
  return {host.address, host.Prefix()};
}

void Network::Partition(const std::vector<std::string>& names) {
  std::string lines;
  for (const auto& [name, host] : hosts_) {
    lines += fmt::format("link set dev {} master {}\n", OnSwitch(name),
                         std::ranges::count(names, name) > 0 ? OnSwitch("apart") : "whole");
  }
  switch_->Ip(lines);
}

void Network::Heal() { Partition({}); }

SmallDisk::SmallDisk(std::filesystem::path folder, std::size_t bytes) : folder_(std::move(folder)) {
  std::filesystem::create_directories(folder_);
  if (unshare(CLONE_NEWNS) != 0 ||
      mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      mount("tmpfs", folder_.c_str(), "tmpfs", 0, fmt::format("size={}", bytes).c_str()) != 0) {
    Must(FileError("mount a small file system on", folder_));
  }
}

SmallDisk::~SmallDisk() { umount2(folder_.c_str(), MNT_DETACH); }

void SmallDisk::Fill() const {
  std::ofstream filler(folder_ / "filler", std::ios::app);
  const std::string block(4096, 'x');
  while (filler << block << std::flush) continue;
}

void SmallDisk::Free() const { std::filesystem::remove(folder_ / "filler"); }

}  // namespace mapperd::test
