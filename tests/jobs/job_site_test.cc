#include "tests/jobs/job_site.h"

#include "gmock/gmock.h"

namespace mapperd::test {
namespace {

using testing::HasSubstr;

TEST(JobSiteTest, FabricNamesAloneLeaveMuchOfAJobOnEthernet) {
  SKIP_WITHOUT_NAMESPACES();
  JobSite site;
  EXPECT_EQ(site.Shell("node1", "ssh inode2 'hostname; ls /sys/class/net'").output,
            "node2\neth0\nib0\nlo\n");
  EXPECT_THAT(site.Shell("node2", "mapctl hosts").output, HasSubstr("node1"));

  for (const std::string job : {"mpirun.openmpi -H inode1,inode2 ring-openmpi 16000000",
                                "mpirun.mpich -hosts inode1,inode2 ring-mpich 16000000"}) {
    SCOPED_TRACE(job);
    const BytesSent before = site.Sent();
    const Finished finished = site.Shell("node1", job);
    EXPECT_EQ(finished.status, 0) << finished.errors;
    EXPECT_THAT(finished.output, HasSubstr("rank 1 on node2"));
    const BytesSent sent = site.Sent() - before;
    EXPECT_GT(sent.ethernet + sent.fabric, 32'000'000U);
    EXPECT_LT(sent.FabricShare(), 0.9);
  }
}

}  // namespace
}  // namespace mapperd::test
