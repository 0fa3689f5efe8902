#include "platform/allocator.h"

/* POSIX has no settings for its allocator. */
void allocator_return_large_blocks(void)
{
}
