mapperd_library(host SOURCES files.cc threads.cc DEPS fabric Threads::Threads)
target_sources(host PRIVATE folders.cc)
mapperd_library(settings SOURCES settings.cc DEPS fabric_text tomlplusplus::tomlplusplus)
mapperd_library(board SOURCES board.cc log.cc DEPS fabric spdlog::spdlog)
mapperd_library(inventory SOURCES adapters.cc interfaces.cc inventory.cc
                DEPS board codec host settings PkgConfig::ibverbs PkgConfig::nl_route PkgConfig::systemd)
mapperd_library(supervisor SOURCES supervisor.cc DEPS fabric PkgConfig::systemd)
