/* Closing any descriptor of a file drops all the POSIX locks that the process has on it. Ours are
 * of another kind, but those of a plain SQLite connection to the same store are not. So a
 * descriptor is unlocked and kept for reuse until the last on its file is closed, and beyond that
 * if such a lock shows. */
#include "engines/embedded/vfs/descriptor.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct descriptor *in_use;
static struct descriptor *spares; /* on the heap */

/* In the place of a closed standard stream, the file would get whatever the program prints. */
static int open_above_streams(const char *path, int flags, mode_t mode)
{
    int number;
    do {
        number = open(path, flags | O_CLOEXEC, mode);
    } while (number < 0 && errno == EINTR);
    if (number < 0 || number > STDERR_FILENO) {
        return number;
    }
    int moved = fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int cause = errno;
    close(number);
    errno = cause;
    return moved;
}

static bool reuse_spare(struct descriptor *descriptor, const char *path)
{
    if (spares == NULL || file_identify(path, &descriptor->id) != 0) {
        return false;
    }
    for (struct descriptor **link = &spares; *link != NULL; link = &(*link)->next) {
        struct descriptor *spare = *link;
        if (file_id_equal(spare->id, descriptor->id) && spare->access == descriptor->access &&
            spare->use == descriptor->use) {
            descriptor->number = spare->number;
            *link = spare->next;
            free(spare);
            return true;
        }
    }
    return false;
}

int descriptor_open(struct descriptor *descriptor, enum descriptor_use use, const char *path,
                    int flags, mode_t mode)
{
    *descriptor = (struct descriptor){.number = -1, .access = flags & O_ACCMODE, .use = use};
    int cause = 0;
    pthread_mutex_lock(&mutex);
    if ((flags & O_EXCL) != 0 || !reuse_spare(descriptor, path)) {
        int number = open_above_streams(path, flags, mode);
        cause = number < 0 ? errno : file_identify_open(number, &descriptor->id);
        if (cause == 0) {
            descriptor->number = number;
        } else if (number >= 0) {
            close(number);
        }
    }
    if (cause == 0) {
        descriptor->next = in_use;
        in_use = descriptor;
    }
    pthread_mutex_unlock(&mutex);
    return cause;
}

static void close_spares(struct file_id id)
{
    for (struct descriptor **link = &spares; *link != NULL;) {
        struct descriptor *spare = *link;
        if (file_id_equal(spare->id, id)) {
            *link = spare->next;
            close(spare->number);
            free(spare);
        } else {
            link = &spare->next;
        }
    }
}

void descriptor_close(struct descriptor *descriptor)
{
    if (descriptor->number < 0) {
        return;
    }
    pthread_mutex_lock(&mutex);
    file_lock(descriptor->number, F_UNLCK, 0, 0);
    bool is_last = true;
    for (struct descriptor **link = &in_use; *link != NULL;) {
        if (*link == descriptor) {
            *link = descriptor->next;
        } else {
            is_last = is_last && !file_id_equal((*link)->id, descriptor->id);
            link = &(*link)->next;
        }
    }
    bool keep = !is_last || file_shows_process_lock(descriptor->number);
    struct descriptor *spare = keep ? malloc(sizeof *spare) : NULL;
    if (spare != NULL) {
        *spare = *descriptor;
        spare->next = spares;
        spares = spare;
    } else {
        close(descriptor->number);
        close_spares(descriptor->id);
    }
    descriptor->number = -1;
    pthread_mutex_unlock(&mutex);
}

void descriptors_pause(void)
{
    pthread_mutex_lock(&mutex);
}

void descriptors_resume(void)
{
    pthread_mutex_unlock(&mutex);
}

void descriptors_drop_all(void)
{
    for (; in_use != NULL; in_use = in_use->next) {
        close(in_use->number);
        in_use->number = -1;
    }
    while (spares != NULL) {
        close_spares(spares->id);
    }
}
