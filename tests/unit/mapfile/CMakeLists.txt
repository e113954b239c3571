mapperd_test(mapfile_test LABEL unit DEPS mapclient mapfile sim)
