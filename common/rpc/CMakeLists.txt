mapperd_library(rpc DEPS api_proto base codec health_proto reflection_proto trust)
