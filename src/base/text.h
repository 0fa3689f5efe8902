/* Rules for text: what is well formed, what is safe to show, and numbers written in it. */
#ifndef TALLY_BASE_TEXT_H
#define TALLY_BASE_TEXT_H

#include "base/buffer.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* 0 if `text` does not start with one. */
static inline size_t text_byte_order_mark_size(const char *text)
{
    size_t size = strlen(BYTE_ORDER_MARK);
    return strncmp(text, BYTE_ORDER_MARK, size) == 0 ? size : 0;
}

bool text_is_utf8(struct slice text);

/* The length of the longest prefix that is UTF-8 without control characters (C0, DEL and C1). */
size_t text_printable_prefix(struct slice text);

/* Replaces every byte that is not part of a printable character with '?'. */
void text_make_printable(char *text);

/* Decimal digits, after a '-' for the signed one, and nothing else. False if out of range. */
bool text_to_u64(const char *text, uint64_t *value);
bool text_to_i64(const char *text, int64_t *value);

#endif
