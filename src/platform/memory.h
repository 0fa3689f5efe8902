/* How much memory the process may use. */
#ifndef TALLY_PLATFORM_MEMORY_H
#define TALLY_PLATFORM_MEMORY_H

#include <stdint.h>

/* In bytes, the least of the machine's memory, the process's resource limits, those of its control
 * groups and, on Lambda, the function's size. /proc and /sys are looked for under `root`, which is
 * "" but in tests. */
uint64_t memory_limit(const char *root);

#endif
