# tally.node, the addon of the npm package, with the whole library inside. install.js builds it for
# users. A development build finds the headers that scripts/setup installed.

find_path(TALLY_NODE_HEADERS node_api.h NO_DEFAULT_PATH
          PATHS ${CMAKE_CURRENT_SOURCE_DIR}/node_modules/node-api-headers/include)
if(NOT TALLY_NODE_HEADERS)
  return()
endif()

add_library(tally_node MODULE addon/callbacks.c addon/log.c addon/module.c addon/runtime.c
                              addon/spawn.c addon/sql.c addon/store.c addon/wire.c)
target_include_directories(tally_node SYSTEM PRIVATE ${TALLY_NODE_HEADERS})
target_compile_definitions(tally_node PRIVATE NAPI_VERSION=8)
target_link_libraries(tally_node PRIVATE tally_internal ${CMAKE_DL_LIBS})
target_link_options(tally_node PRIVATE LINKER:--exclude-libs,ALL LINKER:--wrap=posix_spawnp)

# Node unloads an addon with the worker thread that loaded it, which libcurl and OpenSSL do not
# expect.
target_link_options(tally_node PRIVATE LINKER:-z,nodelete)
set_target_properties(tally_node PROPERTIES OUTPUT_NAME tally PREFIX "" SUFFIX .node)
