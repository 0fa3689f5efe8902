#include "aws/config.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define WHITE_SPACE " \t\r\n"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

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

char *config_trim(char *text)
{
    size_t size = strlen(text);
    while (size > 0 && strchr(WHITE_SPACE, text[size - 1]) != NULL) {
        text[--size] = '\0';
    }
    return text + strspn(text, WHITE_SPACE);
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
        } else if (strncmp(*text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) {
            *text += strlen(BYTE_ORDER_MARK);
        }
    }
    buffer_free(&bytes);
    return status;
}
