# The host side of the gdaki library, and the program that `verbatim info` runs.
verbatim_folder(gdaki detail PUBLIC gdaki_device Threads::Threads
                PRIVATE "$<BUILD_INTERFACE:PkgConfig::rdma;Boost::headers>" "$<INSTALL_INTERFACE:ibverbs;mlx5;rdmacm>" ${CMAKE_DL_LIBS})
add_library(gdaki::gdaki ALIAS gdaki)
set_target_properties(gdaki PROPERTIES POSITION_INDEPENDENT_CODE ON)
if(GDAKI_WITH_CUDA)
  target_compile_definitions(gdaki PUBLIC GDAKI_WITH_CUDA)
  # gdaki loads the CUDA runtime with dlopen. In a build folder the runtime is linked as well, only so that its folder
  # is in each program's run path. --as-needed then drops the dependency from programs that do not call the runtime.
  target_link_libraries(gdaki PUBLIC "$<BUILD_INTERFACE:CUDA::cudart>")
  target_link_options(gdaki INTERFACE "$<BUILD_INTERFACE:$<HOST_LINK:LINKER:--as-needed>>")
endif()

if(VERBATIM_EMULATOR)
  add_executable(verbatim-info tools/info.cpp)
  target_link_libraries(verbatim-info PRIVATE gdaki)
  set_target_properties(verbatim-info PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${VERBATIM_LIB_DIR}")
endif()
