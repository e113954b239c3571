mapperd_test(peers_unit_test LABEL unit DEPS mapfile mapclient reach requests sim)
