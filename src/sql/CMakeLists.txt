tally_sources(
  config.c connection.c dial.c exchange.c failure.c pool.c session.c share.c statements.c values.c
  wait.c
  cells.c check.c guards.c index.c listen.c log.c open.c pack.c read.c restore.c schema.c search.c
  bulk.c write.c
  apply.c budget.c migrate.c role.c rules.c script.c tokens.c transact.c tree.c)
tally_needs(libpq libcrypto)
tally_defines(TALLY_WITH_SQL)

# libpg_query has no file for pkg-config.
find_library(PG_QUERY_LIBRARY pg_query)
find_path(PG_QUERY_INCLUDE pg_query.h)
if(NOT PG_QUERY_LIBRARY OR NOT PG_QUERY_INCLUDE)
  tally_explain_missing("the library libpg_query and its headers")
endif()
target_include_directories(tally_objects SYSTEM PRIVATE ${PG_QUERY_INCLUDE})
target_link_libraries(tally_objects PUBLIC ${PG_QUERY_LIBRARY})
