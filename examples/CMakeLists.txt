# The example programs, all of which have kernels.
if(NOT GDAKI_WITH_CUDA)
  return()
endif()

foreach(name put ring)
  add_executable(${name} ${name}.cu)
  target_link_libraries(${name} PRIVATE gdaki::gdaki)
  verbatim_add_ptx(${name})
endforeach()

if(VERBATIM_TESTS)
  add_subdirectory(bugs)
else()
  add_subdirectory(bugs EXCLUDE_FROM_ALL)  # scripts/run builds one of them when a scenario names it
endif()

if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.5)
  add_executable(green_contexts green_contexts.cu)
  target_link_libraries(green_contexts PRIVATE gdaki::gdaki)
  verbatim_add_ptx(green_contexts)
endif()
