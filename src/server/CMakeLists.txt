pkg_check_modules(libmicrohttpd REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.75)

# The server hands out its own description, which it includes as a list of bytes.
set(openapi ${PROJECT_SOURCE_DIR}/docs/openapi.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${openapi})
file(READ ${openapi} digits HEX)
string(REGEX REPLACE ".." "0x\\0," bytes "${digits}")
file(CONFIGURE OUTPUT openapi.inc CONTENT "${bytes}\n")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tally_server STATIC ${sources}
  ../platform/${TALLY_PLATFORM}/allocator.c ../platform/${TALLY_PLATFORM}/sockets.c)
target_include_directories(tally_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tally_server PUBLIC tally_internal PRIVATE PkgConfig::libmicrohttpd)
target_link_libraries(tally PRIVATE tally_server)
