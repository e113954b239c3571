mapperd_test(rpc_test LABEL unit DEPS rpc sim)
