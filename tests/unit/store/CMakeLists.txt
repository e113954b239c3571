mapperd_library(test_maps SOURCES maps.cc DEPS routing)
mapperd_test(store_test LABEL unit
             SOURCES codec_test.cc contract_test.cc folders_test.cc sqlite_store_test.cc
             DEPS store test_files test_maps)
