mapperd_library(fabric_text SOURCES dump.cc format_dump.cc lines.cc port_list.cc records.cc
                DEPS fabric absl::function_ref)
