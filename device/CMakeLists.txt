# gdaki's data path: the header-only code with which a kernel or a host thread posts work to the NIC.
add_library(gdaki_device INTERFACE)
set_target_properties(gdaki_device PROPERTIES EXPORT_NAME device)
target_include_directories(gdaki_device INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
target_compile_features(gdaki_device INTERFACE cxx_std_17)
