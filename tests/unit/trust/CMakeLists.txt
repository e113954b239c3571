mapperd_test(trust_test LABEL unit SOURCES credential_test.cc DEPS sim)
mapperd_test(etcd_files_test LABEL fabric SOURCES etcd_files_test.cc DEPS sim)
add_dependencies(etcd_files_test mapctl)
