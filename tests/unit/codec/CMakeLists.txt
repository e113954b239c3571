mapperd_test(codec_test LABEL unit DEPS codec sim)
