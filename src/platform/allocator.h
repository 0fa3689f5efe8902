/* The C library's allocator, for a program that runs long. The library itself never tunes it. */
#ifndef TALLY_PLATFORM_ALLOCATOR_H
#define TALLY_PLATFORM_ALLOCATOR_H

/* Has large blocks given back to the system when they are freed. Call it before starting threads.
 */
void allocator_return_large_blocks(void);

#endif
