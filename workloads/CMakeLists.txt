verbatim_folder(verbatim_workloads . PUBLIC gdaki_device PRIVATE nlohmann_json::nlohmann_json)
