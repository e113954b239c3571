mapperd_library(host SOURCES files.cc folders.cc threads.cc DEPS fabric Threads::Threads)
mapperd_library(serving SOURCES listener.cc worker.cc DEPS host)
mapperd_library(address SOURCES address.cc DEPS absl::strings fmt::fmt)
mapperd_library(settings SOURCES settings.cc DEPS address fabric_text tomlplusplus::tomlplusplus)
mapperd_library(board SOURCES board.cc log.cc DEPS fabric spdlog::spdlog)
mapperd_library(inventory SOURCES adapters.cc interfaces.cc inventory.cc
                DEPS board codec host settings PkgConfig::ibverbs PkgConfig::nl_route PkgConfig::systemd)
mapperd_library(supervisor SOURCES supervisor.cc DEPS fabric PkgConfig::systemd)
