pkg_check_modules(libmicrohttpd REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.75)

function(read_bytes path result)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE ".." "0x\\0," bytes "${digits}")
  set(${result} "${bytes}" PARENT_SCOPE)
endfunction()

# The server hands out its own description, which it includes as a list of bytes.
set(openapi ${PROJECT_SOURCE_DIR}/docs/openapi.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${openapi})
read_bytes(${openapi} bytes)
file(CONFIGURE OUTPUT openapi.inc CONTENT "${bytes}\n")

# The console's files go in the same way, each with its name and type.
set(type.html "text/html; charset=utf-8")
set(type.css "text/css; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")
file(GLOB pages CONFIGURE_DEPENDS console/*.html console/*.css console/*.js console/*.svg)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
set(rows "")
foreach(page IN LISTS pages)
  cmake_path(GET page FILENAME name)
  cmake_path(GET page EXTENSION extension)
  read_bytes(${page} bytes)
  string(APPEND rows "FILE_OF(\"${name}\", \"${type${extension}}\", ${bytes}),\n")
endforeach()
file(CONFIGURE OUTPUT console.inc CONTENT "${rows}")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tally_server STATIC ${sources}
  ../platform/${TALLY_PLATFORM}/allocator.c ../platform/${TALLY_PLATFORM}/sockets.c)
target_include_directories(tally_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tally_server PUBLIC tally_internal PRIVATE PkgConfig::libmicrohttpd)
target_link_libraries(tally PRIVATE tally_server)
