#include "platform/allocator.h"

#include <malloc.h>

/* Left alone, glibc moves ever larger blocks into its threads' heaps, where small ones that live
 * long keep the freed space from going back. musl has no such settings, and needs none. */
void allocator_return_large_blocks(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 512 * 1024);
    mallopt(M_TRIM_THRESHOLD, 4 * 1024 * 1024);
#endif
}
