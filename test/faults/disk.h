/* A disk that fails and loses power, as SQLite's default VFS.
 *
 * Reads, writes and locks go to the real files, which play the page cache. For one watched store
 * the disk also keeps what would survive a power cut: what was synced, and the changes since. No
 * real sync is ever made. Deleting a file counts as durable at once. */
#ifndef TALLY_TEST_FAULTS_DISK_H
#define TALLY_TEST_FAULTS_DISK_H

#include <stdbool.h>
#include <stdint.h>

enum disk_fault {
    DISK_SOUND,
    DISK_BAD_WRITE,    /* one write lands by half, and fails */
    DISK_LANDED_WRITE, /* one write lands in full, and fails */
    DISK_BAD_SYNC,     /* one sync fails and, as on Linux, no later one saves its writes */
    DISK_FULL,         /* from one write on, no file can grow */
    DISK_DEAD,         /* from one write on, all writes and syncs fail */
    DISK_BAD_READ,     /* one read fails */
};

struct disk_plan {
    enum disk_fault fault;
    uint64_t nth;          /* counts, from 1, the operations that the fault can hit */
    bool checkpoints_only; /* their writes and syncs, which are of the main file */
    bool wal_only;
    bool spares_zeros; /* by which the -wal grows, and whose failure no call notices */

    /* Called before each write and sync, one at a time. It may call disk_cut_power. */
    void (*before_change)(void *context, bool is_sync, bool in_checkpoint);
    void *context;
};

void disk_install(void);

/* Starts watching the store at `path`, which must not be open. What it has now is durable. */
void disk_watch(const char *path);

/* Takes what another process has since written to the main file as synced, and to the -wal not. */
void disk_notice_writes(void);

void disk_follow(struct disk_plan plan);

/* Whether the plan's fault has struck. */
bool disk_has_failed(void);

/* Writes what a power cut would leave now, as a store at `path`. The seed decides which unsynced
 * changes survive: none, all, some writes, or some sectors of each. */
void disk_cut_power(const char *path, uint64_t seed);

#endif
