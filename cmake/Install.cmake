# Installs two components, `library` (gdaki) and `emulator`, and builds the .deb and .tar.gz packages.
# The installed tree contains no absolute path, so it can be moved. It does not use GNUInstallDirs, because the
# `verbatim` command expects its helper programs and libraries in ../lib/verbatim.
include(CMakePackageConfigHelpers)

set(package_folder lib/cmake/verbatim)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
install(TARGETS gdaki gdaki_device EXPORT gdakiTargets ARCHIVE DESTINATION lib INCLUDES DESTINATION include/gdaki)
install(EXPORT gdakiTargets NAMESPACE gdaki:: DESTINATION ${package_folder})
# device/ is header-only, so its private headers are installed too. Those of core/ are needed only to build gdaki.
install(DIRECTORY device DESTINATION include/gdaki FILES_MATCHING PATTERN "*.hpp")
install(DIRECTORY core DESTINATION include/gdaki FILES_MATCHING PATTERN "*.hpp" PATTERN detail EXCLUDE PATTERN tools EXCLUDE)
configure_file(cmake/verbatimConfig.cmake.in package/verbatimConfig.cmake @ONLY)
write_basic_package_version_file(package/verbatimConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/package/verbatimConfig.cmake" "${PROJECT_BINARY_DIR}/package/verbatimConfigVersion.cmake"
              cmake/VerbatimAddPtx.cmake cmake/VerbatimAddTest.cmake cmake/VerbatimCollectPtx.cmake
        DESTINATION ${package_folder})

if(VERBATIM_EMULATOR)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME emulator)
  install(TARGETS verbatim EXPORT verbatimTargets RUNTIME DESTINATION bin)
  install(EXPORT verbatimTargets NAMESPACE verbatim:: DESTINATION ${package_folder})
  set(helpers verbatim-rank verbatim-info verbatim-reaper verbatim-preload verbatim-clock verbatim-audit
            verbatim-toolchain)
  if(GDAKI_WITH_CUDA)
    list(APPEND helpers verbatim-rank-gpu verbatim-cudart verbatim-cuda verbatim-nvml verbatim-cudart-link
         verbatim-cuda-link verbatim-nvml-link verbatim-real-gpu)
    install(DIRECTORY "$<TARGET_FILE:verbatim-rank-gpu>.ptx" DESTINATION lib/verbatim)
  endif()
  install(TARGETS ${helpers} DESTINATION lib/verbatim)
  install(PROGRAMS emu/supervisor/launch/remote-shell DESTINATION lib/verbatim)
  # green-contexts.yaml is left out, because it runs an example program that is not installed.
  install(DIRECTORY scenarios docs DESTINATION share/verbatim PATTERN green-contexts.yaml EXCLUDE)
  install(FILES README.md CHANGELOG.md CONTRIBUTING.md DESTINATION share/verbatim)
  install(DIRECTORY examples/project DESTINATION share/verbatim/examples PATTERN "build*" EXCLUDE)
  install(FILES cli/verbatim.1 DESTINATION share/man/man1)
  install(FILES cli/completion.bash DESTINATION share/bash-completion/completions RENAME verbatim)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB TGZ)
  set(CPACK_PACKAGE_CONTACT "The Verbatim project")
  set(CPACK_PACKAGE_DESCRIPTION "Runs RDMA programs, GPU-initiated ones above all, on a machine with no NIC and no GPU.")
  set(CPACK_PACKAGE_FILE_NAME "verbatim-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "ibverbs-providers, libibverbs-dev, librdmacm-dev")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, ibverbs-utils, openmpi-bin")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  if(GDAKI_WITH_CUDA)
    # Only kernels on a real GPU need the CUDA runtime, so the package does not depend on it.
    file(REAL_PATH "${CUDA_cudart_LIBRARY}" runtime)
    cmake_path(GET runtime PARENT_PATH CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS)
  endif()
  include(CPack)
endif()
