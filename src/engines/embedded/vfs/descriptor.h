/* The descriptors that the VFS opens for itself. No forked child keeps them, and closing one spares
 * the locks of another SQLite connection in this process where that can be seen. */
#ifndef TALLY_ENGINES_EMBEDDED_VFS_DESCRIPTOR_H
#define TALLY_ENGINES_EMBEDDED_VFS_DESCRIPTOR_H

#include <sys/types.h>

#include "platform/files.h"

/* A mapping keeps its file description open, in a forked child too, and with it any locks. So one
 * description never serves for both. */
enum descriptor_use { FOR_LOCKS, FOR_MAPPINGS };

/* It must not move while it is open. */
struct descriptor {
    int number; /* -1 when closed, and in a child */
    struct file_id id;

    /* Private. */
    int access;
    enum descriptor_use use;
    struct descriptor *next;
};

#define DESCRIPTOR_CLOSED ((struct descriptor){.number = -1})

/* As open(2), but gives 0 or an errno. After a failure the descriptor is closed. */
int descriptor_open(struct descriptor *descriptor, enum descriptor_use use, const char *path,
                    int flags, mode_t mode);
void descriptor_close(struct descriptor *descriptor);

/* For fork.c: none is opened or closed between the first two, and the child calls the third. */
void descriptors_pause(void);
void descriptors_resume(void);
void descriptors_drop_all(void);

#endif
