tally_folders(transaction migrate dsql_rules)

# libpg_query has no file for pkg-config.
find_library(PG_QUERY_LIBRARY pg_query)
find_path(PG_QUERY_INCLUDE pg_query.h)
if(NOT PG_QUERY_LIBRARY OR NOT PG_QUERY_INCLUDE)
  tally_explain_missing("the library libpg_query and its headers")
endif()
target_include_directories(tally_objects SYSTEM PRIVATE ${PG_QUERY_INCLUDE})
target_link_libraries(tally_objects PUBLIC ${PG_QUERY_LIBRARY})
