/* A loopback proxy before the test's PostgreSQL, which cuts a connection at a chosen message of the
 * protocol, in either direction. One at a time. */
#ifndef TALLY_TEST_SQL_PROXY_H
#define TALLY_TEST_SQL_PROXY_H

#include <stdbool.h>
#include <stddef.h>

/* Gives `url` by way of the proxy. */
const char *proxy_start(const char *url);

/* Once all connections through it are closed. Returns when the server has finished with them. */
void proxy_stop(void);

enum proxy_fault {
    PROXY_CUT,    /* the message is not passed on, and both sides are hung up on */
    PROXY_POOLER, /* the same, but the client first gets an error that is not the server's */
    PROXY_STALL,  /* nothing more is passed on, until the client hangs up */
    PROXY_HOLD    /* the message and what follows it wait for proxy_resume */
};

/* Strikes once, at the `nth` message from now, counted from 1, of those whose type is one of
 * `types` and that have a string ending in `text`. Either may be NULL for any. */
void proxy_arm(enum proxy_fault fault, size_t nth, const char *types, const char *text);

/* Whether it struck. */
bool proxy_disarm(void);
bool proxy_has_struck(void);

void proxy_resume(void);

#endif
