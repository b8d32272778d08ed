# The built-in traffic patterns and collectives. Both the rank program and the simulator link this library.
verbatim_folder(verbatim_workloads . PUBLIC gdaki_device PRIVATE nlohmann_json::nlohmann_json)
