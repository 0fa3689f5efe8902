/* The keys that sign requests. Whoever fills the struct says where its strings live. */
#ifndef TALLY_AWS_CREDENTIALS_CREDENTIALS_H
#define TALLY_AWS_CREDENTIALS_CREDENTIALS_H

#include <stdint.h>

struct credentials {
    const char *key_id;
    const char *secret;
    const char *token;  /* NULL for long-term keys */
    int64_t expires_us; /* since 1970, or 0 if not known */
};

#endif
