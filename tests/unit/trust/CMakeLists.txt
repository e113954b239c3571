mapperd_test(trust_test LABEL unit SOURCES credential_test.cc DEPS test_credentials test_files)
