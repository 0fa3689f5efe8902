# libtally. Each folder of src/ adds its part with tally_sources() and tally_needs().
#
# tally_shared exports the public functions alone. tally_internal is the same code with its private
# headers, for the command and for tests.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_library(tally_objects OBJECT)
target_include_directories(tally_objects PUBLIC include src)
target_link_libraries(tally_objects PUBLIC Threads::Threads)

add_library(tally_internal STATIC)
target_link_libraries(tally_internal PUBLIC tally_objects)

add_library(tally_shared SHARED)
target_link_libraries(tally_shared PRIVATE tally_objects)
target_include_directories(tally_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_options(tally_shared PRIVATE LINKER:--no-undefined)
set_target_properties(tally_shared PROPERTIES OUTPUT_NAME tally VERSION ${PROJECT_VERSION}
                                              SOVERSION 0)
add_library(tally::tally ALIAS tally_shared)

function(tally_sources)
  target_sources(tally_objects PRIVATE ${ARGN})
endfunction()

# Takes the names of pkg-config modules.
function(tally_needs)
  foreach(module ${ARGN})
    pkg_check_modules(${module} REQUIRED IMPORTED_TARGET GLOBAL ${module})
    target_link_libraries(tally_objects PUBLIC PkgConfig::${module})
  endforeach()
endfunction()

function(tally_defines)
  target_compile_definitions(tally_objects PUBLIC ${ARGN})
endfunction()
