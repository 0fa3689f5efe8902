tally_sources(
  build.c cache.c cells.c check.c conditions.c connection.c database.c filter.c fork.c frozen.c index.c list.c
  log.c open.c pool.c read.c readahead.c restore.c run.c schema.c search.c wal.c write.c)
tally_sources(
  vfs.c vfs_commit.c vfs_confirm.c vfs_descriptor.c vfs_lock.c vfs_recover.c vfs_shm.c vfs_stamp.c)
tally_needs(sqlite3)
tally_defines(TALLY_WITH_EMBEDDED)
