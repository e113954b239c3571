mapperd_library(util DEPS absl::statusor absl::strings fmt::fmt)
