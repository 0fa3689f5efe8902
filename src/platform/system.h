/* Waiting, randomness, memory and the text of errors, as the operating system offers them. */
#ifndef TALLY_PLATFORM_SYSTEM_H
#define TALLY_PLATFORM_SYSTEM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Sleeps while `*word` is `expected`, at most until `until_us` on CLOCK_MONOTONIC (INT64_MAX for
 * ever). False if the time came; true may be spurious. */
bool system_wait(_Atomic uint32_t *word, uint32_t expected, int64_t until_us);

/* Wakes whoever sleeps on `word`. It does not read the word, which may already have been freed. */
void system_wake(_Atomic uint32_t *word);

/* Asks the kernel every time: a generator of our own would repeat itself in a forked child, or in
 * two functions restored from one Lambda snapshot. */
uint64_t system_random(void);

#define SYSTEM_HUGE_PAGE_BYTES ((size_t)2 << 20)

/* Asks that a large block be backed by huge pages, where the system has them. */
void system_prefer_huge_pages(void *memory, size_t size);

/* The description of an errno, which may be in `scratch`. */
const char *system_error_text(int cause, char *scratch, size_t size);

#endif
