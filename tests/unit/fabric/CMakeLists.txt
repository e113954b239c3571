mapperd_test(fabric_test LABEL unit DEPS formats sim)
