/* Lets the handles of one process share a `struct aws`, and so its connections and credentials.
 *
 * 1. Two share only if their host and their digest are the same. The digest covers all that decides
 *    where a request goes and who signs it: the settings, AWS's variables and both of its files.
 * 2. One that loads credentials under another digest than its own is offered to nobody more.
 * 3. A child of fork() is offered none of its parent's, whose sockets it must not use. */
#ifndef TALLY_AWS_SHARING_H
#define TALLY_AWS_SHARING_H

#include "aws/profile.h"
#include "base/hash.h"

/* Embed it in what is shared. It starts zeroed but for the first two fields. */
struct share {
    const struct host *host;
    uint8_t digest[HASH128_BYTES];

    /* Private. */
    struct share *next;
    size_t users;
};

/* Of `settings`, any of which may be NULL, of the variables as they are now, and of the files. */
tally_status sharing_digest(const char *const *settings, size_t count,
                            const struct profile *profile, uint8_t digest[HASH128_BYTES],
                            struct call *call);

/* Gives an equal share that is on offer, or else offers `own` and gives that. */
struct share *sharing_join(struct share *own);

/* Its users keep it, and it gets no more. */
void sharing_withdraw(struct share *share);

/* True for the last user, and for a share that was never joined. */
bool sharing_leave(struct share *share);

#endif
