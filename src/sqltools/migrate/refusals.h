/* The causes for which a folder is refused. They are collected, so that one run tells them all. */
#ifndef TALLY_SQLTOOLS_MIGRATE_REFUSALS_H
#define TALLY_SQLTOOLS_MIGRATE_REFUSALS_H

#include "base/call.h"

struct sql_refusals {
    void (*listener)(void *context, const char *cause); /* may be NULL */
    void *context;
    size_t count;
    char first[TALLY_MESSAGE_BYTES];
};

void sql_refuse(struct sql_refusals *refusals, const char *format, ...) PRINTF_LIKE(2);

/* TALLY_INVALID with the first cause, if there is one. */
tally_status sql_refusals_status(const struct sql_refusals *refusals, struct call *call);

#endif
