/* One profile, as read from ~/.aws/credentials and ~/.aws/config. */
#ifndef TALLY_AWS_PROFILE_H
#define TALLY_AWS_PROFILE_H

#include "aws/config.h"

enum profile_file { PROFILE_CREDENTIALS, PROFILE_CONFIG };

struct profile {
    const char *name;
    const struct profile_entry *newest;
};

/* Reads the profile `name`, or if that is NULL, AWS_PROFILE or "default", into `arena`. A file that
 * is not there counts as empty. */
tally_status profile_load(const char *name, struct arena *arena, struct profile *profile,
                          struct call *call);

bool profile_is_empty(const struct profile *profile);

/* These return NULL for a key that is unset or empty. The credentials file beats the other. */
const char *profile_get(const struct profile *profile, const char *key);
const char *profile_get_in(const struct profile *profile, enum profile_file file, const char *key);

/* A key under `service` in the [services] section that the profile names. */
const char *profile_get_for(const struct profile *profile, const char *service, const char *key);

/* The environment variable, or else the key. */
const char *profile_setting(const struct profile *profile, const char *variable, const char *key);

#endif
