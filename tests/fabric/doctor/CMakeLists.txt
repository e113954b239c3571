mapperd_test(live_doctor_test LABEL fabric SOURCES live_test.cc DEPS sim)
