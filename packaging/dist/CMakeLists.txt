# What a build against the static libraries of dependencies.py adds. See binaries.py.

tally_sources(trust.c)
tally_export_only(tally_shared tally_*)
if(APPLE) # CMake refuses @rpath as INSTALL_NAME_DIR when it cross-compiles
  set_target_properties(tally_shared PROPERTIES NO_SONAME ON SUFFIX .0.dylib)
  set_property(TARGET tally_shared PROPERTY VERSION)
  set_property(TARGET tally_shared PROPERTY SOVERSION)
  target_link_options(tally_shared PRIVATE LINKER:-install_name,@rpath/libtally.0.dylib)
  # zig makes no bundles, and dlopen takes a library just as well.
  target_link_options(tally_node PRIVATE -dynamiclib LINKER:-install_name,tally.node)
  target_link_options(tally_python PRIVATE -dynamiclib LINKER:-install_name,_native.abi3.so)
else() # its OpenSSL has code that runs when a thread ends
  target_link_options(tally_shared PRIVATE LINKER:-z,nodelete)
endif()

# The contract suite, which `make dist-check` links with the very objects of the packages.
include(${PROJECT_SOURCE_DIR}/cmake/testing.cmake)
foreach(part support contract dynamodb sql)
  add_subdirectory(${PROJECT_SOURCE_DIR}/test/${part} ${part} EXCLUDE_FROM_ALL)
endforeach()
