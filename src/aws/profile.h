/* One profile, as botocore makes it of ~/.aws/credentials and ~/.aws/config. */
#ifndef TALLY_AWS_PROFILE_H
#define TALLY_AWS_PROFILE_H

#include "aws/config.h"

enum profile_file { PROFILE_CREDENTIALS, PROFILE_CONFIG, PROFILE_FILE_COUNT };

struct profile {
    const char *name;
    const struct profile_files *files; /* NULL stands for empty ones */
};

/* Reads both files into `arena`, for the profile `name`, or if that is NULL, AWS_PROFILE,
 * AWS_DEFAULT_PROFILE or "default". A copy with another name is that other profile. */
tally_status profile_load(const char *name, struct arena *arena, struct profile *profile,
                          struct call *call);

/* TALLY_INVALID if it is in neither file, and is not "default". */
tally_status profile_require(const struct profile *profile, struct call *call);

/* These return NULL for a key that is unset or empty. The credentials file beats the other. */
const char *profile_get(const struct profile *profile, const char *key);
const char *profile_get_in(const struct profile *profile, enum profile_file file, const char *key);

/* A key under `service` in the [services] section that the profile names. */
const char *profile_get_for(const struct profile *profile, const char *service, const char *key);

/* A key of the [sso-session] section that the profile names. */
const char *profile_get_sso(const struct profile *profile, const char *key);

/* The environment variable, or else the key. */
const char *profile_setting(const struct profile *profile, const char *variable, const char *key);

/* Adds all that both files say, of any profile. */
void profile_put_files(const struct profile *profile, struct buffer *out);

#endif
