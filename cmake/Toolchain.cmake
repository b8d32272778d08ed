# Sets the languages, the warnings and the layout of the build folder, and defines the functions that make a library out
# of a folder.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  # Verbatim is part of another project that has no build type. Unoptimized, it would slow that project's tests tenfold.
  add_compile_options(-O2)
endif()

set(GDAKI_WITH_CUDA OFF)
if(VERBATIM_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
      set(CMAKE_CUDA_ARCHITECTURES 90)
    endif()
    set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)  # the emulator can replace only the shared runtime
    enable_language(CUDA)
    if(CMAKE_VERSION VERSION_LESS 3.25.2)  # Debian 12 has such a CMake, which does not know that nvcc has C++20
      set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
      set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
    endif()
    set(CMAKE_CUDA_STANDARD 20)
    # If a project requires CMake 3.25, that version's FindCUDAToolkit marks a library as deprecated, and fails with
    # newer toolkits, which lack the library. Claiming to require only 3.24 avoids that.
    set(CMAKE_MINIMUM_REQUIRED_VERSION 3.24)
    find_package(CUDAToolkit 12.2 REQUIRED)
    set(GDAKI_WITH_CUDA ON)
    set(VERBATIM_CUDA_INCLUDE "${CUDAToolkit_INCLUDE_DIRS}" CACHE INTERNAL "For scripts/lint")
  endif()
endif()
set(VERBATIM_WITH_CUDA ${GDAKI_WITH_CUDA} CACHE INTERNAL "For projects that use Verbatim")
if(NOT GDAKI_WITH_CUDA)
  message(STATUS "Building without CUDA: `run_on: gpu` will not be available")
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>")
if(VERBATIM_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror>" "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>")
endif()

# The `verbatim` command looks for its helper programs and libraries in ../lib/verbatim, relative to itself.
set(VERBATIM_BIN_DIR "${PROJECT_BINARY_DIR}/bin")
set(VERBATIM_LIB_DIR "${PROJECT_BINARY_DIR}/lib/verbatim")

# The headers to precompile. Most sources are short, and the compiler would spend most of its time on these headers.
set(VERBATIM_STANDARD_HEADERS <algorithm> <array> <chrono> <filesystem> <functional> <list> <map> <memory> <optional> <set> <span>
                              <string> <unordered_map> <variant> <vector>)

# verbatim_folder(target folder [PUBLIC library...] [PRIVATE library...])
# Makes a static library of all .cpp files in and below the folder, and links it with the given libraries.
function(verbatim_folder target folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  add_library(${target} STATIC ${sources})
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  verbatim_batch(${target})
endfunction()

# For a folder in which each source defines one choice of a scenario, such as a routing policy. It writes
# generated/FOLDER.inc, with a line VERBATIM_ENTRY(name) for each name.cpp. The target includes that file to build its
# table of choices, so adding a choice needs only a new source.
function(verbatim_registry target folder)
  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
  list(TRANSFORM sources REPLACE ".*/(.*)\\.cpp" "VERBATIM_ENTRY(\\1)\n")
  string(JOIN "" entries ${sources})
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/generated/${folder}.inc" CONTENT "${entries}")
  target_include_directories(${target} PRIVATE "${PROJECT_BINARY_DIR}/generated")
endfunction()
