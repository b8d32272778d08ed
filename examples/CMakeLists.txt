if(NOT GDAKI_WITH_CUDA)
  return()
endif()

add_executable(put put.cu)
target_link_libraries(put PRIVATE gdaki::gdaki)
verbatim_add_ptx(put)

if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.5)
  add_executable(green_contexts green_contexts.cu)
  target_link_libraries(green_contexts PRIVATE gdaki::gdaki)
  verbatim_add_ptx(green_contexts)
endif()
