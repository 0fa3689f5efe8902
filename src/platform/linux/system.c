#include "platform/system.h"

#include <assert.h>
#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

bool system_wait(_Atomic uint32_t *word, uint32_t expected, int64_t until_us)
{
    struct timespec until = {.tv_sec = until_us / 1000000, .tv_nsec = until_us % 1000000 * 1000};
    return syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected,
                   until_us == INT64_MAX ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY) == 0 ||
           errno != ETIMEDOUT;
}

void system_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

uint64_t system_random(void)
{
    uint64_t bits = 0;
    while (getrandom(&bits, sizeof bits, 0) != (ssize_t)sizeof bits) {
        assert(errno == EINTR);
    }
    return bits;
}

void system_prefer_huge_pages(void *memory, size_t size)
{
    size_t skipped = -(uintptr_t)memory % SYSTEM_HUGE_PAGE_BYTES;
    if (skipped < size) {
        madvise((char *)memory + skipped, size - skipped, MADV_HUGEPAGE);
    }
}

const char *system_error_text(int cause, char *scratch, size_t size)
{
    return strerror_r(cause, scratch, size);
}
