verbatim_folder(verbatim_sim sim)
verbatim_folder(verbatim_memory memory PUBLIC verbatim_sim)
verbatim_folder(verbatim_fabric fabric PUBLIC verbatim_sim)
verbatim_folder(verbatim_nic nic PUBLIC verbatim_fabric verbatim_memory PRIVATE ZLIB::ZLIB)
verbatim_folder(verbatim_gpu gpu PUBLIC verbatim_memory PRIVATE fmt::fmt Boost::headers)
verbatim_folder(verbatim_machine machine PUBLIC verbatim_nic verbatim_gpu)
verbatim_folder(verbatim_check check PUBLIC verbatim_nic verbatim_gpu PRIVATE fmt::fmt)
verbatim_folder(verbatim_model model PUBLIC verbatim_machine verbatim_workloads)

add_library(verbatim_protocol INTERFACE)
target_include_directories(verbatim_protocol INTERFACE "${PROJECT_SOURCE_DIR}")
verbatim_folder(verbatim_process process PUBLIC verbatim_machine verbatim_protocol PRIVATE fmt::fmt)

add_subdirectory(preload)
