cmake_minimum_required(VERSION 3.22)

file(STRINGS include/tally/tally.h version_line REGEX "^#define TALLY_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(tally VERSION ${version} LANGUAGES C
        DESCRIPTION "Race-free event logs and sequence numbers")

option(TALLY_WITH_EMBEDDED "Build the embedded engine" ON)
option(TALLY_WITH_DYNAMODB "Build the DynamoDB engine" ON)
option(TALLY_WITH_SQL "Build the PostgreSQL and Aurora DSQL engine" ON)
option(TALLY_WITH_CLI "Build the tally command" ON)
option(TALLY_WITH_SERVER "Build `tally serve`; with AUTO, if libmicrohttpd is there" ON)
option(TALLY_DEVELOP "Build tests, examples and benchmarks, with warnings as errors" OFF)
option(TALLY_INSTALL "Add the static library, and the rules to install and package"
       ${PROJECT_IS_TOP_LEVEL})
option(TALLY_SELF_CONTAINED "Build for `make dist`, with its toolchain file" OFF)
set(TALLY_SANITIZE "" CACHE STRING "The value of -fsanitize, such as address,undefined")

include(cmake/compiler.cmake)
if(APPLE AND NOT CMAKE_CROSSCOMPILING)
  include(cmake/homebrew.cmake)
endif()
include(cmake/library.cmake)
include(cmake/exports.cmake)

if(TALLY_WITH_SERVER STREQUAL AUTO)
  pkg_check_modules(server_library QUIET libmicrohttpd>=0.9.75)
  set(TALLY_WITH_SERVER "${server_library_FOUND}")
endif()

add_subdirectory(src)

if(TALLY_INSTALL AND NOT TALLY_SANITIZE)
  include(cmake/install.cmake)
  if(NOT APPLE)
    include(packaging/debian.cmake)
  endif()
endif()

if(TALLY_DEVELOP)
  enable_testing()
  include(cmake/testing.cmake)
  add_subdirectory(test)
  add_subdirectory(examples)
  if(NOT TALLY_SANITIZE AND NOT APPLE)
    add_subdirectory(bench)
  endif()
elseif(EXISTS ${PROJECT_SOURCE_DIR}/examples) # the Node and Python packages leave it out
  add_subdirectory(examples EXCLUDE_FROM_ALL)
endif()

# pip builds this through pyproject.toml. Developers' builds hold it to the same warnings and linter.
if(SKBUILD OR TALLY_SELF_CONTAINED OR (TALLY_DEVELOP AND NOT TALLY_SANITIZE))
  add_subdirectory(bindings/python)
endif()

# npm builds this through package.json.
if(TALLY_NODE_HEADERS OR (TALLY_DEVELOP AND NOT TALLY_SANITIZE))
  add_subdirectory(bindings/node)
endif()

if(TALLY_SELF_CONTAINED)
  add_subdirectory(packaging/dist)
endif()
