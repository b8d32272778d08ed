verbatim_folder(verbatim_workloads . PUBLIC gdaki_device)
