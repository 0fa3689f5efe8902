/* The raw material of AWS's settings: environment variables and small text files. */
#ifndef TALLY_AWS_CONFIG_H
#define TALLY_AWS_CONFIG_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/call.h"

static inline const char *config_either(const char *first, const char *second)
{
    return first != NULL ? first : second;
}

/* NULL if the variable is unset or empty. */
const char *config_variable(const char *name);

/* Whether `value`, which may be NULL, is "true" in any case. */
bool config_is_true(const char *value);

/* Replaces `*text`, unless it is NULL, with a copy in `arena`. False when memory runs out. */
bool config_keep(const char **text, struct arena *arena);

/* Cuts the white space, line ends and no-break spaces included, off both ends. */
char *config_trim(char *text);

/* Splits `text` at white space, undoing quotes and backslashes as a shell would. NULL follows the
 * last word. TALLY_INVALID, with no message, if a quote is left open. */
tally_status config_split_words(const char *text, struct arena *arena, char ***words,
                                struct call *call);

/* `path` with a leading "~/", $NAME and ${NAME} replaced where they have a value. NULL when memory
 * runs out. */
const char *config_expand_path(const char *path, struct arena *arena);

/* The file's text, without a byte order mark. */
tally_status config_read_file(const char *path, size_t max_bytes, struct arena *arena, char **text,
                              struct call *call);

#endif
