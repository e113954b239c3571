// Where the nodes of a test cluster live: ports on loopback, or a network of namespaces. The kernel
// takes all of it away when this process and its children have ended, in whatever way.
#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include <string>
#include <vector>

#include "tools/sim/process.h"

namespace mapperd::test {

// Whether this process may make network and mount namespaces.
bool MayMakeNamespaces();

#define SKIP_WITHOUT_NAMESPACES()            \
  if (!::mapperd::test::MayMakeNamespaces()) \
  GTEST_SKIP() << "needs root, to make network and mount namespaces"

// A TCP port of 127.0.0.1 that a daemon can listen on, and that the kernel gives to nobody else,
// even while that daemon is down.
class ReservedPort {
 public:
  ReservedPort();
  int number() const { return number_; }

 private:
  Descriptor socket_;
  int number_ = 0;
};

// Hosts on one Ethernet switch, each in a network namespace that has no way to the machine's own
// network. Whatever goes wrong throws.
class Network {
 public:
  // With a `neighbour`, both networks share one Ethernet switch. Host names may repeat between
  // them. So do fabric addresses, since each network keeps its own switch for those.
  explicit Network(Network* neighbour = nullptr);

  struct Host {
    std::string address;
    std::vector<std::string> prefix;  // Goes before a command, to run it there under its own pid.
  };
  Host Add(const std::string& name);
  Host Find(const std::string& name) const;
  // Gives a host an interface on a second switch, which stands in for IPoIB. Returns its address.
  std::string AddFabricInterface(const std::string& name, const std::string& interface);

  // From now on these hosts reach only each other. Their other packets are dropped silently.
  void Partition(const std::vector<std::string>& names);
  void Heal();

 private:
  struct Namespace {
    Namespace();
    std::string Path() const;
    std::vector<std::string> Prefix() const;
    void Ip(const std::string& lines) const;

    Descriptor handle;
    std::size_t number = 0;
    std::string address;
  };

  void Connect(const Namespace& host, const std::string& interface, const std::string& address,
               const std::string& bridge, const std::string& bridge_port) const;

  std::string OnSwitch(const std::string& name) const;  // For a bridge or a port of this network.

  std::shared_ptr<Namespace> switch_;  // Its number counts the networks that have used it.
  std::size_t number_;

  std::map<std::string, Namespace> hosts_;
};

// A file system of `bytes` over a new folder. Only the calling thread sees it, and the processes
// that it starts from now on.
class SmallDisk {
 public:
  SmallDisk(std::filesystem::path folder, std::size_t bytes);
  ~SmallDisk();
  SmallDisk(const SmallDisk&) = delete;
  SmallDisk& operator=(const SmallDisk&) = delete;

  void Fill() const;  // To the last block.
  void Free() const;

 private:
  std::filesystem::path folder_;
};

}  // namespace mapperd::test
