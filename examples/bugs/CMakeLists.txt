# The programs that show the bugs that Verbatim finds. Each source in programs/ is one program.
file(GLOB cases CONFIGURE_DEPENDS programs/*.cu)
foreach(source ${cases})
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE gdaki::gdaki PkgConfig::rdma)
  # The virtual GPU needs only PTX, and generating machine code is slow.
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES 90-virtual)
  verbatim_add_ptx(${name})
endforeach()
