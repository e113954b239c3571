mapperd_test(verify_test LABEL unit SOURCES measures_test.cc property_test.cc scenes.cc
             verifier_test.cc DEPS verify)
