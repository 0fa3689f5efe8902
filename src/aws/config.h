/* The raw material of AWS's settings: environment variables and small text files. */
#ifndef TALLY_AWS_CONFIG_H
#define TALLY_AWS_CONFIG_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/call.h"

/* NULL if the variable is unset or empty. */
const char *config_variable(const char *name);

/* Whether `value`, which may be NULL, is "true" in any case. */
bool config_is_true(const char *value);

/* Replaces `*text`, unless it is NULL, with a copy in `arena`. False when memory runs out. */
bool config_keep(const char **text, struct arena *arena);

/* Cuts the white space, line ends included, off both ends. */
char *config_trim(char *text);

/* The file's text, without a byte order mark. */
tally_status config_read_file(const char *path, size_t max_bytes, struct arena *arena, char **text,
                              struct call *call);

#endif
