mapperd_test(trust_test LABEL unit SOURCES credential_test.cc DEPS test_credentials test_files)
mapperd_test(links_test LABEL unit SOURCES links_test.cc
             DEPS links test_credentials test_sim)
mapperd_test(etcd_files_test LABEL fabric SOURCES etcd_files_test.cc DEPS test_sim trust)
add_dependencies(etcd_files_test mapctl)
