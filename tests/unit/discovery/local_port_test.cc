// The ports are made up: ibsim has one adapter with one port, which anybody may open.
#include "mapperd/discovery/local_port.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cerrno>

namespace mapperd {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

TEST(LocalPortTest, ChoosesAPortOrSaysWhatToDo) {
  const std::vector<LocalPort> ports = {
      {.adapter = "mlx5_0", .number = 1, .infiniband = false, .link_up = true},
      {.adapter = "mlx5_1", .number = 1, .can_send_smps = false, .link_up = true},
      {.adapter = "mlx5_2", .number = 1},
      {.adapter = "mlx5_2", .number = 2, .link_up = true},
      {.adapter = "mlx5_3", .number = 1, .link_up = true},
  };
  const struct {
    ProbeOptions options;
    const char* want;
  } cases[] = {
      {{}, "mlx5_2 port 2"},
      {{"mlx5_3"}, "mlx5_3 port 1"},
      {{"", 1}, "mlx5_3 port 1"},
      {{"mlx4\n"}, "INVALID_ARGUMENT: there is no adapter 'mlx4\\x0a': choose among mlx5_0 port 1"},
      {{"mlx5_3", 2}, "INVALID_ARGUMENT: there is no port 2: choose among mlx5_3 port 1"},
      {{"mlx5_0"}, "NOT_FOUND: the link layer is Ethernet on mlx5_0 port 1"},
      {{"mlx5_1"}, "PERMISSION_DENIED: subnet management is disabled on mlx5_1 port 1"},
      {{"mlx5_2", 1}, "UNAVAILABLE: the link is down on mlx5_2 port 1: check the cable"},
  };
  for (const auto& [options, want] : cases) {
    const absl::StatusOr<LocalPort> port = ChooseLocalPort(ports, options);
    EXPECT_THAT(port.ok() ? port->name() : port.status().ToString(), StartsWith(want));
  }
  EXPECT_THAT(ChooseLocalPort({}, {}).status().ToString(),
              StartsWith("NOT_FOUND: this machine has no InfiniBand adapter"));
}

TEST(LocalPortTest, PairsTheTwoDevicesOfAPortWithPlanes) {
  const std::vector<LocalPort> ports = {
      {.adapter = "mlx5_0", .number = 1, .guid = Guid{7}, .can_send_smps = false, .link_up = true},
      {.adapter = "mlx5_1", .number = 1, .guid = Guid{8}, .can_send_smps = false, .link_up = true},
      {.adapter = "mlx5_2", .number = 1, .guid = Guid{9}, .link_up = true},
      {.adapter = "smi0", .number = 1, .guid = Guid{8}},
      {.adapter = "smi0", .number = 2, .guid = Guid{8}, .link_up = true},
  };
  for (const char* adapter : {"mlx5_1", "smi0"}) {
    const LocalPort chosen = ChooseLocalPort(ports, {adapter}).value();
    EXPECT_EQ(chosen.name(), "smi0 port 2");
    EXPECT_EQ(GeneralServicesPortOf(chosen, ports).value().name(), "mlx5_1 port 1");
  }
  EXPECT_FALSE(GeneralServicesPortOf(ports[2], ports).has_value());
  EXPECT_THAT(ChooseLocalPort(ports, {"mlx5_0"}).status().ToString(), HasSubstr("type SMI parent"));
  EXPECT_THAT(UmadDeviceError("smi0 port 2", EPROTONOSUPPORT).ToString(),
              HasSubstr("smi0 port 2 sends only subnet management packets"));
}

TEST(LocalPortTest, ExplainsADeviceThatDoesNotOpen) {
  EXPECT_THAT(UmadDeviceError("mlx5_0 port 1", EACCES).ToString(),
              StartsWith("PERMISSION_DENIED: no permission to open the umad device of mlx5_0"));
  EXPECT_THAT(UmadDeviceError("mlx5_0 port 1", ENOENT).ToString(), HasSubstr("modprobe ib_umad"));
  EXPECT_THAT(UmadDeviceError("mlx5_0 port 1", ENODEV).ToString(), HasSubstr("No such device"));
}

TEST(LocalPortTest, RefusesOptionsThatCannotWork) {
  for (const ProbeOptions& options :
       {ProbeOptions{.window = 0}, {.timeout = {}}, {.retries = -1}}) {
    EXPECT_EQ(OpenUmad(options).status().code(), absl::StatusCode::kInvalidArgument);
  }
}

}  // namespace
}  // namespace mapperd
