mapperd_test(api_test LABEL unit DEPS api sim)
