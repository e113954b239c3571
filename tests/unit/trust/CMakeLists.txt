mapperd_test(trust_test LABEL unit SOURCES credential_test.cc DEPS test_credentials test_files)
mapperd_test(links_test LABEL unit SOURCES links_test.cc
             DEPS links test_credentials test_sim)
