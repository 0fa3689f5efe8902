/* What the tests of a store's files share. Each of their events is a commit of its own. */
#ifndef TALLY_TEST_EMBEDDED_ACCIDENTS_H
#define TALLY_TEST_EMBEDDED_ACCIDENTS_H

#include <sys/types.h>

#include "contract/suite.h"
#include "support/files.h"

/* A path that nothing has used, which lasts for the test. */
const char *fresh_path(void);
const char *fresh_folder(void);

bool exists(const char *path, const char *suffix);
tally_status try_open(const char *path);
tally_status append_to(tally_store *to, size_t count);

/* Opens the store, appends and closes. */
const char *grow_store(const char *path, size_t count);

/* The same in a child that ends without closing. */
const char *crash_store(const char *path, size_t count);

/* Waits for a child, which must have exited with 0. */
void await_child(pid_t child);

/* As cp does it: in place, if the target exists. */
void copy_file(const char *from, const char *to);

/* Opens and checks the store, and gives its head. */
uint64_t sound_head(const char *path);

/* The store is refused as damaged, repeatedly and without a change to it, for a reason that has
 * `cause` in it. Accepting the loss keeps the -wal on the side, and leaves an ordinary store. Gives
 * its head as recovered. */
uint64_t refuse_and_recover(const char *path, const char *cause);

/* Root ignores permissions unless it sets its capabilities aside. */
void obey_permissions(bool obey);

#endif
