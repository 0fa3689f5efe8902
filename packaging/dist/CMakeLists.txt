# What a build against the static libraries of dependencies.py adds. See binaries.py.

tally_sources(trust.c)
tally_export_only(tally_shared tally_*)
if(NOT APPLE) # its OpenSSL has code that runs when a thread ends
  target_link_options(tally_shared PRIVATE LINKER:-z,nodelete)
endif()

# The contract suite, which `make dist-check` links with the very objects of the packages.
include(${PROJECT_SOURCE_DIR}/cmake/testing.cmake)
foreach(part support contract dynamodb sql)
  add_subdirectory(${PROJECT_SOURCE_DIR}/test/${part} ${part} EXCLUDE_FROM_ALL)
endforeach()
