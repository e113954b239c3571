mapperd_library(base DEPS fabric absl::synchronization PkgConfig::systemd spdlog::spdlog Threads::Threads)
