# tally.node, the addon of the npm package, with the whole library inside. install.js builds it for
# users. A development build finds the headers that scripts/setup installed.

find_path(TALLY_NODE_HEADERS node_api.h NO_DEFAULT_PATH
          PATHS ${CMAKE_CURRENT_SOURCE_DIR}/node_modules/node-api-headers/include)
if(NOT TALLY_NODE_HEADERS)
  return()
endif()

add_library(tally_node MODULE addon/callbacks.c addon/decide.c addon/log.c addon/module.c addon/runtime.c
                              addon/runner.c addon/sql.c addon/store.c addon/wire.c)
target_include_directories(tally_node SYSTEM PRIVATE ${TALLY_NODE_HEADERS})
target_compile_definitions(tally_node PRIVATE NAPI_VERSION=8)
target_link_libraries(tally_node PRIVATE tally_internal ${CMAKE_DL_LIBS})
set_target_properties(tally_node PROPERTIES OUTPUT_NAME tally PREFIX "" SUFFIX .node)
tally_export_only(tally_node napi_register_module_v1 node_api_module_get_api_version_v1)

if(APPLE)
  target_link_options(tally_node PRIVATE LINKER:-undefined,dynamic_lookup) # Node has napi_*
elseif(NOT TALLY_SELF_CONTAINED) # only this one is loaded with deep binding
  target_sources(tally_node PRIVATE addon/spawn.c)
  target_link_options(tally_node PRIVATE LINKER:--wrap=posix_spawnp)
endif()
