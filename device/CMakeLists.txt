add_library(gdaki_device INTERFACE)
target_include_directories(gdaki_device INTERFACE "${PROJECT_SOURCE_DIR}")
target_compile_features(gdaki_device INTERFACE cxx_std_17)
