mapperd_test(model_test LABEL unit DEPS sim_model)
