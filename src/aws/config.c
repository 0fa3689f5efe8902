#include "aws/config.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"

#define WHITE_SPACE " \t\r\n\f\v"
#define NO_BREAK_SPACE "\xC2\xA0" /* comes with text that is pasted from a web page */

const char *config_variable(const char *name)
{
    const char *value = getenv(name);
    return value == NULL || value[0] == '\0' ? NULL : value;
}

bool config_is_true(const char *value)
{
    return value != NULL && strcasecmp(value, "true") == 0;
}

bool config_keep(const char **text, struct arena *arena)
{
    if (*text == NULL) {
        return true;
    }
    *text = arena_text(arena, *text, strlen(*text));
    return *text != NULL;
}

/* The bytes of the white space character at `text`, or 0. */
static size_t space_size(const char *text)
{
    if (strncmp(text, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0) {
        return strlen(NO_BREAK_SPACE);
    }
    return *text != '\0' && strchr(WHITE_SPACE, *text) != NULL;
}

char *config_trim(char *text)
{
    while (space_size(text) > 0) {
        text += space_size(text);
    }
    char *end = text;
    for (char *at = text; *at != '\0';) {
        size_t size = space_size(at);
        at += GREATER(size, 1);
        end = size == 0 ? at : end;
    }
    *end = '\0';
    return text;
}

/* Moves one word from `*from` to `*to`, undoing quotes and backslashes as a shell would. False if a
 * quote is left open. */
static bool take_word(const char **from, char **to)
{
    char quote = '\0';
    const char *at = *from;
    for (; *at != '\0' && (quote != '\0' || strchr(WHITE_SPACE, *at) == NULL); at++) {
        if (*at == quote) {
            quote = '\0';
        } else if (quote == '\0' && (*at == '"' || *at == '\'')) {
            quote = *at;
        } else {
            bool escapes = quote == '\0' || (quote == '"' && (at[1] == '"' || at[1] == '\\'));
            at += *at == '\\' && at[1] != '\0' && escapes;
            *(*to)++ = *at;
        }
    }
    *(*to)++ = '\0';
    *from = at + strspn(at, WHITE_SPACE);
    return quote == '\0';
}

tally_status config_split_words(const char *text, struct arena *arena, char ***words,
                                struct call *call)
{
    size_t size = strlen(text);
    char *to = arena_array(arena, size + 1, 1);
    *words = arena_array(arena, size / 2 + 2, sizeof **words);
    if (to == NULL || *words == NULL) {
        return call_no_memory(call);
    }
    text += strspn(text, WHITE_SPACE);
    char **word = *words;
    do {
        *word++ = to;
        if (!take_word(&text, &to)) {
            return TALLY_INVALID;
        }
    } while (*text != '\0');
    return TALLY_OK;
}

static void put_home(struct buffer *out)
{
    const char *home = config_variable("HOME");
    struct passwd user;
    struct passwd *found = NULL;
    char scratch[4 * KIB];
    if (home == NULL && getpwuid_r(geteuid(), &user, scratch, sizeof scratch, &found) == 0 &&
        found != NULL) {
        home = user.pw_dir;
    }
    buffer_put_text(out, config_either(home, "~"));
}

/* The value of the $NAME or ${NAME} at `text`, which takes `*size` bytes, or NULL. */
static const char *variable_at(const char *text, size_t *size)
{
    size_t braces = text[1] == '{';
    const char *start = text + 1 + braces;
    size_t length =
        strspn(start, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
    char name[128];
    if (length >= sizeof name || (braces > 0 && start[length] != '}')) {
        return NULL;
    }
    snprintf(name, sizeof name, "%.*s", (int)length, start);
    *size = 1 + length + 2 * braces;
    return getenv(name);
}

const char *config_expand_path(const char *path, struct arena *arena)
{
    struct buffer out = {0};
    if (strncmp(path, "~/", 2) == 0) {
        put_home(&out);
        path++;
    }
    while (*path != '\0') {
        size_t size = 0;
        const char *value = *path == '$' ? variable_at(path, &size) : NULL;
        if (value != NULL) {
            buffer_put_text(&out, value);
            path += size;
        } else {
            buffer_put(&out, path++, 1);
        }
    }
    const char *expanded = out.failed ? NULL : arena_text(arena, out.bytes, out.size);
    buffer_free(&out);
    return expanded;
}

static tally_status read_bytes(const char *path, size_t max_bytes, struct buffer *bytes,
                               struct call *call)
{
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return errno == ENOMEM ? call_no_memory(call)
                               : call_fail_errno(call, TALLY_IO, errno, "open %s", path);
    }
    char block[4 * KIB];
    while (bytes->size <= max_bytes && !bytes->failed && !feof(file) && !ferror(file)) {
        buffer_put(bytes, block, fread(block, 1, sizeof block, file));
    }
    tally_status status = TALLY_OK;
    if (ferror(file)) {
        status = call_fail_errno(call, TALLY_IO, errno, "read %s", path);
    } else if (bytes->size > max_bytes) {
        status = call_fail(call, TALLY_INVALID, "%s is longer than %zu bytes", path, max_bytes);
    }
    fclose(file);
    return status;
}

tally_status config_read_file(const char *path, size_t max_bytes, struct arena *arena, char **text,
                              struct call *call)
{
    struct buffer bytes = {0};
    tally_status status = read_bytes(path, max_bytes, &bytes, call);
    if (status == TALLY_OK) {
        *text = bytes.failed ? NULL : arena_text(arena, bytes.bytes, bytes.size);
        if (*text == NULL) {
            status = call_no_memory(call);
        } else if (strlen(*text) != bytes.size) {
            status = call_fail(call, TALLY_INVALID,
                               "%s holds NUL bytes, as UTF-16 does: save it as UTF-8", path);
        } else {
            *text += text_byte_order_mark_size(*text);
        }
    }
    buffer_free(&bytes);
    return status;
}
