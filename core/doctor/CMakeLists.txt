mapperd_library(doctor DEPS handover routing verify absl::time)
