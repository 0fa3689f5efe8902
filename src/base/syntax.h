/* yajl, which checks JSON syntax, made safe against a lack of memory: by itself it uses whatever
 * malloc returns. It does not check UTF-8 here, since it would pass overlong forms. */
#ifndef TALLY_BASE_SYNTAX_H
#define TALLY_BASE_SYNTAX_H

#include <setjmp.h>
#include <tally/tally.h>
#include <yajl/yajl_parse.h>

#include "base/arena.h"
#include "base/buffer.h"

/* Starts zeroed but for the first three fields, and must not move once it is fed. */
struct syntax {
    const yajl_callbacks *callbacks; /* may be NULL */
    void *context;
    bool many_values;

    yajl_handle yajl;  /* NULL until it is fed */
    const char *cause; /* of TALLY_INVALID, as "parse error: CAUSE\n"; it quotes no text */

    /* Private. */
    struct arena arena;
    jmp_buf out_of_memory;
};

/* Parses the next piece of text, which may be the `last`. Only the free follows a failure.
 * Errors: TALLY_INVALID, TALLY_NO_MEMORY, or TALLY_CANCELLED if a callback returned 0. */
tally_status syntax_feed(struct syntax *syntax, struct slice text, bool last);

void syntax_free(struct syntax *syntax);

/* yajl takes a form feed or a vertical tab for spacing, and JSON does not. */
#define SYNTAX_FALSE_SPACING "a control character between values"

static inline bool syntax_is_false_spacing(uint8_t byte)
{
    return byte == '\f' || byte == '\v';
}

#endif
