/* rdma_send ADDRESS COUNT
 *
 * Makes a queue pair on the first RoCE device, prints "ready", and sends COUNT datagrams of 1000
 * bytes to an IPv4 address. With a negative COUNT it goes on sending, at a gentle pace. */
#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { kPort = 1, kKey = 7 };

static void Check(int is_fine, const char* step) {
  if (is_fine) return;
  perror(step);
  exit(1);
}

static struct ibv_qp* MakeQueuePair(struct ibv_pd* domain, struct ibv_cq* completions) {
  struct ibv_qp_init_attr shape = {.send_cq = completions,
                                   .recv_cq = completions,
                                   .cap = {1, 1, 1, 1},
                                   .qp_type = IBV_QPT_UD,
                                   .sq_sig_all = 1};
  struct ibv_qp* pair = ibv_create_qp(domain, &shape);
  Check(pair != NULL, "ibv_create_qp");
  struct ibv_qp_attr state = {.qp_state = IBV_QPS_INIT, .port_num = kPort, .qkey = kKey};
  Check(!ibv_modify_qp(pair, &state, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
        "Init");
  state.qp_state = IBV_QPS_RTR;
  Check(!ibv_modify_qp(pair, &state, IBV_QP_STATE), "RTR");
  state.qp_state = IBV_QPS_RTS;
  Check(!ibv_modify_qp(pair, &state, IBV_QP_STATE | IBV_QP_SQ_PSN), "RTS");
  return pair;
}

static struct ibv_ah* MakeRoute(struct ibv_pd* domain, const char* address) {
  struct ibv_ah_attr route = {
      .grh = {.dgid.raw = {[10] = 0xff, 0xff}, .hop_limit = 1}, .is_global = 1, .port_num = kPort};
  Check(inet_pton(AF_INET, address, route.grh.dgid.raw + 12) == 1, address);
  for (union ibv_gid own;; ++route.grh.sgid_index) {
    Check(!ibv_query_gid(domain->context, kPort, route.grh.sgid_index, &own), "ibv_query_gid");
    if (own.raw[0] == 0 && own.raw[10] == 0xff) break;
  }
  struct ibv_ah* handle = ibv_create_ah(domain, &route);
  Check(handle != NULL, "ibv_create_ah");
  return handle;
}

int main(int argc, char** argv) {
  static char data[1000];
  struct ibv_device** devices = ibv_get_device_list(NULL);
  Check(argc == 3 && devices != NULL && devices[0] != NULL, "ibv_get_device_list");
  struct ibv_context* device = ibv_open_device(devices[0]);
  Check(device != NULL, "ibv_open_device");
  struct ibv_pd* domain = ibv_alloc_pd(device);
  struct ibv_cq* completions = ibv_create_cq(device, 1, NULL, NULL, 0);
  Check(domain != NULL && completions != NULL, "ibv_create_cq");
  struct ibv_mr* region = ibv_reg_mr(domain, data, sizeof data, 0);
  Check(region != NULL, "ibv_reg_mr");
  struct ibv_qp* pair = MakeQueuePair(domain, completions);
  struct ibv_sge piece = {(uintptr_t)data, sizeof data, region->lkey};
  struct ibv_send_wr request = {.sg_list = &piece,
                                .num_sge = 1,
                                .opcode = IBV_WR_SEND,
                                .wr.ud = {MakeRoute(domain, argv[1]), 99, kKey}};
  puts("ready");
  fflush(stdout);
  const long count = strtol(argv[2], NULL, 10);
  for (long sent = 0; sent != count; ++sent) {
    struct ibv_send_wr* refused = NULL;
    Check(!ibv_post_send(pair, &request, &refused), "ibv_post_send");
    struct ibv_wc completion;
    while (ibv_poll_cq(completions, 1, &completion) == 0) usleep(100);
    Check(completion.status == IBV_WC_SUCCESS, "completion");
    if (count < 0) usleep(5000);
  }
  return 0;
}
