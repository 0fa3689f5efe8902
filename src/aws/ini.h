/* The syntax of ~/.aws/config and ~/.aws/credentials, which is that of Python's configparser:
 *
 *   [header]
 *   key = value        or key: value; keys are of any case
 *       more           a line indented further than its key continues the value
 *   parent =
 *       key = value    under a key with no value, such lines are nested keys
 *   ; comment          or # comment
 *
 * Keys under [DEFAULT] belong to every section. Two things go beyond botocore, as in the JavaScript
 * SDK: a repeated section or key is no error, and a comment may follow a value after a space. */
#ifndef TALLY_AWS_INI_H
#define TALLY_AWS_INI_H

#include "aws/config.h"

struct ini_section {
    const struct ini_section *older;
    const char *header; /* between the brackets */
};

struct ini {
    const struct ini_section *sections; /* the last first */
    const struct ini_entry *entries;
};

/* Reads the file into `arena`. One that is not there, or is a folder, counts as empty. */
tally_status ini_read(const char *path, struct arena *arena, struct ini *ini, struct call *call);

/* The value in the section `header`, with its lines trimmed and joined by '\n'. `parent` is NULL
 * unless the key is nested. NULL if the value is missing or empty. */
const char *ini_get(const struct ini *ini, const char *header, const char *parent, const char *key);

/* Adds all that the file says, so that two files add the same only if they mean the same. */
void ini_put_all(const struct ini *ini, struct buffer *out);

#endif
