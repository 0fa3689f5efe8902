/* What a request's URL says. A parameter that its route does not know is refused by name, so that
 * "tags" for "tag" cannot widen a read unnoticed. */
#ifndef TALLY_SERVER_PARAMETERS_H
#define TALLY_SERVER_PARAMETERS_H

#include "json/drafts.h"

enum parameter {
    PARAMETER_TYPE,
    PARAMETER_TAG,
    PARAMETER_QUERY,
    PARAMETER_OPTIONS,
    PARAMETER_AFTER,
    PARAMETER_BEFORE,
    PARAMETER_SINCE,
    PARAMETER_UNTIL,
    PARAMETER_LIMIT,
    PARAMETER_POSITION,
    PARAMETER_TIMEOUT_MS,
    PARAMETER_BACKWARDS,
    PARAMETER_NO_WAIT,
    PARAMETER_IGNORE_OWN_EVENTS,
    PARAMETER_PREFIX,
    PARAMETER_START_AFTER,
    PARAMETER_COUNT
};

#define PARAMETER_BIT(id) (UINT32_C(1) << (id))

/* All zero for a parameter that was not given. */
struct parameter_values {
    size_t count;
    union {
        const char **all; /* of a type or tag */
        const char *text; /* of JSON, a time or a name */
        uint64_t number;  /* of a number, or 0 or 1 of a flag */
    };
};

struct parameters {
    struct parameter_values of[PARAMETER_COUNT];
    size_t size; /* of all their text */
};

struct MHD_Connection;

/* Sets the zeroed `parameters`, which may be those of the set `allowed`. */
tally_status parameters_take(struct parameters *parameters, struct MHD_Connection *connection,
                             uint32_t allowed, struct arena *arena, struct call *call);

/* Undoes the percent-encoding of a part of the URL. `what` is for the message. */
tally_status parameters_unescape(const char *what, struct slice escaped, const char **text,
                                 struct arena *arena, struct call *call);

/* They borrow from `parameters`. */
tally_read_options parameters_read_options(const struct parameters *parameters);

/* Sets `draft->query`, which borrows from `parameters`. */
tally_status parameters_query(const struct parameters *parameters, struct query_draft *draft,
                              struct call *call);

#endif
