mapperd_test(files_test LABEL unit SOURCES files_test.cc DEPS host test_files)
