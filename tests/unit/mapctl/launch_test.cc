// env, exec and hostfile, with no daemon. The launchers are stand-ins that print what they are
// given; tests/jobs has the real ones.
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/formats/dump.h"
#include "tests/unit/mapclient/own_map.h"
#include "tests/unit/mapctl/mapctl_test.h"

namespace mapperd::test {
namespace {

using testing::HasSubstr;

class LaunchTest : public MapctlTest {
 protected:
  // a and c share a leaf, and so do b and d. We are on a, and d is not Active.
  LaunchTest() {
    FabricBuilder builder;
    const Guid leaves[] = {builder.AddSwitch("leaf1", 4), builder.AddSwitch("leaf2", 4)};
    builder.Connect(leaves[0], leaves[1]);
    std::vector<Guid> hosts;
    for (const char* name : {"a", "b", "c", "d"}) {
      hosts.push_back(builder.AddHost(name));
      builder.Connect(hosts.back(), leaves[(hosts.size() - 1) % 2]);
    }
    WriteFile("dump", FormatDump(builder.Build()));
    builder.node(hosts[3]).ports[1].state = PortState::kInit;
    const Guid port{Raw(hosts[0]) + 1};
    PublishAs(Folder(), builder.Build(),
              {.name = "a",
               .ports = {{port, "mlx5_0", PortNum{1}}},
               .interfaces = {{"ib'$(x)", port, {"10.1.0.1/16"}}}});
  }

  std::filesystem::path Folder() const override { return scratch_.path(); }

  Finished Shell(const std::string& script) const {
    return test::Run({{"env", "-i", "MAPPERD_RUN_DIR=" + Folder().string(),
                       "PATH=" + Built("bin").string() + ":/usr/bin:/bin", "sh", "-c", script},
                      {},
                      Folder()})
        .value();
  }
  void WriteScript(const std::string& name, const std::string& script) const {
    WriteFile(name, "#!/bin/sh\n" + script);
    std::filesystem::permissions(Folder() / name, std::filesystem::perms::owner_all);
  }

  ScratchDir scratch_;
  const std::string hook_ = std::filesystem::canonical(Built("bin/mapperd-rank"));
};

TEST_F(LaunchTest, CommandsThatNeedTheDaemonSayWhatStillWorks) {
  for (const char* words : {"status", "links", "history"}) {
    ExpectError(words, 1, "still serves jobs and `mapctl hostfile`");
  }
}

TEST_F(LaunchTest, EnvIsSafeToEvaluateAndLeavesTheUsersOwn) {
  EXPECT_EQ(Shell(R"(export UCX_NET_DEVICES=mine; eval $(mapctl env)
                     printenv FI_TCP_IFACE NCCL_IB_HCA UCX_NET_DEVICES)")
                .output,
            "ib'$(x)\n=mlx5_0:1\nmine\n");
  EXPECT_THAT(JsonFields(Shell("NCCL_IB_HCA=mine mapctl env --json").output),
              Has({{"transport", "\"verbs\""},
                   {"set.UCX_NET_DEVICES", "\"mlx5_0:1\""},
                   {"kept.0", "\"NCCL_IB_HCA\""}}));
  const Finished elsewhere = Shell("eval $(mapctl env); MAPPERD_RUN_DIR=none mapctl env");
  EXPECT_EQ(elsewhere.status, 1);
  EXPECT_THAT(elsewhere.output, HasSubstr("unset UCX_NET_DEVICES;\n"));
  EXPECT_THAT(elsewhere.errors, HasSubstr("no mapperd has published a map"));
}

TEST_F(LaunchTest, ExecBecomesTheCommand) {
  EXPECT_EQ(Shell("mapctl exec -- printenv UCX_NET_DEVICES").output, "mlx5_0:1\n");
  EXPECT_EQ(Shell("mapctl exec -- printf %s, '[a,b]' ++ '' -- --help").output,
            "[a,b],++,,--,--help,");
  EXPECT_EQ(Shell("MAPPERD_RUN_DIR=none mapctl exec -- sh -c 'exit 7'").status, 7);
  EXPECT_EQ(Shell("exec mapctl exec -- sh -c 'kill -TERM $$'").status, 128 + SIGTERM);
  ExpectError("exec -- ./absent", 127, "cannot run ./absent");
  ExpectError("exec --", 2, "give the command after --");
}

TEST_F(LaunchTest, ExecHooksEachPartOfAHydraJob) {
  WriteScript("mpiexec.hydra", "echo \"$@\" $UCX_NET_DEVICES");
  std::filesystem::create_symlink("mpiexec.hydra", Folder() / "mpirun");
  EXPECT_EQ(
      Shell("mapctl exec -- nice ./mpirun -l -genv A b -genv C=d -n 2 x -n 1 : -np=3 y").output,
      "-l -genv A b -genv C=d -n 2 " + hook_ + " x -n 1 : -np=3 " + hook_ + " y\n");
  EXPECT_EQ(Shell("mapctl exec -- echo --with ./mpirun x").output, "--with ./mpirun x\n");
  ExpectError("exec -- ./mpirun -configfile parts", 2, "write mapperd-rank before the program");
}

TEST_F(LaunchTest, ExecRunsTheUsersOwnAgentAndPrologBehindTheHook) {
  WriteScript("orterun", "echo \"$@\"; printenv OMPI_MCA_orte_fork_agent OMPI_MAPPERD_KEEP");
  EXPECT_EQ(Shell("UCX_NET_DEVICES=mine OMPI_MCA_orte_fork_agent=valgrind "
                  "mapctl exec -- ./orterun --mca orte_fork_agent gdb x")
                .output,
            "--mca orte_fork_agent " + hook_ + " gdb x\n" + hook_ + " valgrind\nUCX_NET_DEVICES\n");

  WriteScript("prolog", "echo export MINE=1");
  WriteScript("srun", "exec ${1#--task-prolog=}");
  const std::string printed = Shell("mapctl exec -- ./srun --task-prolog=./prolog x").output;
  EXPECT_THAT(printed, HasSubstr("export UCX_NET_DEVICES=mlx5_0:1\n"));
  EXPECT_THAT(printed, testing::EndsWith("\nexport MINE=1\n"));
}

TEST_F(LaunchTest, HostfileOrdersMergesAndConverts) {
  WriteFile("hosts", "B slots=2\r\nalpha/C:3\r\na.Example.org\r\nb\r\n10.1.0.1\r\n");
  EXPECT_EQ(Mapctl("hostfile hosts").output, "a.example.org slots=2\nc slots=3\nb slots=3\n");
  EXPECT_EQ(Mapctl("hostfile --hosts d,c,b:2,a --file dump --format hydra").output,
            "a\nc\nb:2\nd\n");
  EXPECT_THAT(Json("hostfile hosts"), Has({{"hosts", "3"},
                                           {"hosts.2.given", "\"B\""},
                                           {"hosts.2.slots", "3"},
                                           {"hosts.2.state", "\"up\""},
                                           {"hosts.2.leaf", "1"}}));
  ExpectError("hostfile hosts --hosts a", 2, "excludes");
}

TEST_F(LaunchTest, OneLaunchStaysInsideOneCluster) {
  EXPECT_EQ(Mapctl("hostfile --hosts ALPHA/b,a").output, "a\nb\n");
  ExpectError("hostfile --hosts a,beta/a", 1, "MPI_Comm_accept and MPI_Comm_connect");
  ExpectError("hostfile --hosts beta/a,Beta/b", 1, "launch from a host of beta");
  ExpectError("pick 1 --from b,beta/c", 1, "different clusters");
  ExpectError("hosts beta/b --file dump", 1, "another cluster's host");
  ExpectError("hosts b/1 --file dump", 1, "write a port as NODE:PORT");
}

TEST_F(LaunchTest, PickNamesTheClosestOrSaysHowManyThereAre) {
  WriteFile("idle", "\xef\xbb\xbf# idle\r\nB\r\n\r\n alpha/c \r\nd\r\nstranger\r\n");
  EXPECT_EQ(Mapctl("pick 1 --near a").output, "c\n");
  const Finished both = Mapctl("pick 2 --near alpha/a --from @idle");
  EXPECT_EQ(both.output, "c\nb\n");
  EXPECT_EQ(both.errors, "mapctl: stranger is unknown to the map\n");
  EXPECT_THAT(Json("pick 1 --near b --file dump"),
              Has({{"hosts.0.name", "\"d\""}, {"hosts.0.leaf", "\"leaf2\""}}));
  ExpectError("pick 3 --near a", 1, "3 wanted, and 2 up");
  ExpectError("pick 1 --near stranger", 1, "stranger is unknown");
  ExpectError("pick 0", 2, "not a number of hosts");
}

TEST_F(LaunchTest, HostfileReadsTheSchedulersList) {
  WriteFile("pe", "b 2 x.q@b UNDEFINED\nc 1 x.q@c UNDEFINED\nb 4 y.q@b UNDEFINED\n");
  EXPECT_EQ(Shell("PE_HOSTFILE=pe mapctl hostfile --format gridengine").output,
            "c 1 x.q@c UNDEFINED\nb 2 x.q@b UNDEFINED\nb 4 y.q@b UNDEFINED\n");
  EXPECT_EQ(Shell("mapctl hostfile - <pe").output, "c slots=1\nb slots=6\n");
  const std::string slurm = "SLURM_JOB_NODELIST=a,b,c SLURM_TASKS_PER_NODE=";
  EXPECT_EQ(Shell(slurm + "'2(x2),1' mapctl hostfile --format hydra").output, "a:2\nc:1\nb:2\n");
  EXPECT_THAT(Shell(slurm + "2 mapctl hostfile").errors, HasSubstr("each of the 3 hosts"));
  EXPECT_EQ(Shell("mapctl hostfile").status, 2);
}

TEST_F(LaunchTest, HostfileNamesEveryHostWithAProblemAndLosesNone) {
  const Finished finished = Mapctl("hostfile --hosts x[1-2],d,c,a --names addresses", 1);
  EXPECT_EQ(finished.output, "10.1.0.1\nc\nd\nx1\nx2\n");
  EXPECT_EQ(finished.errors,
            "mapctl: c has no mapperd, so its addresses are unknown\nmapctl: d is inactive\n"
            "mapctl: x1 is unknown to the map\nmapctl: x2 is unknown to the map\n");

  const Map map = FirstMap(FatTree2(4));
  const Guid gone = FirstAdapter(map.fabric);
  PublishAs(Folder(), NextMap(map, WithoutNodes(map.fabric, {&gone, 1})).fabric, {});
  EXPECT_EQ(Mapctl("hostfile --hosts node000[1-2]", 1).errors, "mapctl: node0001 is down\n");
}

}  // namespace
}  // namespace mapperd::test
