mapperd_library(doctor DEPS routing verify absl::time)
