/* The engine under test. The contract suite is linked with one implementation of this for each. */
#ifndef TALLY_TEST_CONTRACT_SUBJECT_H
#define TALLY_TEST_CONTRACT_SUBJECT_H

#include <stdbool.h>

#define SUBJECT_URL_BYTES 1024

struct subject {
    const char *name;

    /* Gives the URL of a place where no store is yet. The suite opens it with `initialize`, and has
     * at most two at a time. */
    void (*create)(char url[SUBJECT_URL_BYTES]);

    /* Removes the store, once all its handles are closed. */
    void (*destroy)(const char *url);

    bool gapless;  /* positions are 1, 2, 3... */
    bool shared;   /* a second handle on the URL sees the same store */
    bool any_size; /* an append has no size limit */
    bool slow;     /* an emulator or a pooler: run fewer rounds of the random tests */
};

/* Chooses by the program's argument, for engines that come in several forms. NULL if unknown. */
const struct subject *subject_named(const char *name);

#endif
