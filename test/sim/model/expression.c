/* Tokens, placeholders and paths. */
#include "sim/model/expression.h"

#include <ctype.h>
#include <strings.h>

#define MAX_EXPRESSION_BYTES (4 * KIB)
#define MAX_OPERATORS 300
#define MAX_PLACEHOLDER_BYTES 255
#define MAX_SUBSTITUTED_BYTES (2 * MIB)

static const struct value *require_some(struct request *request, const struct value *map)
{
    if (map->first == NULL || item_size(map) > MAX_SUBSTITUTED_BYTES) {
        refuse_invalid(request, "a map of placeholders is empty or too big");
    }
    return map;
}

struct expressions expressions_open(struct request *request, const struct value *fields)
{
    static const struct value none = {VALUE_M};
    struct expressions expressions = {request, fields, &none, &none};
    if (value_member(fields, "ExpressionAttributeNames") != NULL) {
        expressions.names = require_some(
            request, required_field(request, fields, "ExpressionAttributeNames", VALUE_M));
    }
    if (value_member(fields, "ExpressionAttributeValues") != NULL) {
        expressions.values =
            require_some(request, item_field(request, fields, "ExpressionAttributeValues"));
    }
    expressions.used = arena_array(
        request->scratch, value_count(expressions.names) + value_count(expressions.values) + 1, 1);
    return expressions;
}

void expressions_close(const struct expressions *expressions)
{
    const struct value *maps[] = {expressions->names, expressions->values};
    const bool *used = expressions->used;
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        for (const struct value *each = maps[i]->first; each != NULL; each = each->next) {
            if (!*used++) {
                refuse_invalid(expressions->request, "the placeholder %s is unused", each->name);
            }
        }
    }
}

bool read_begin(struct expressions *expressions, const char *field)
{
    const struct value *text =
        optional_field(expressions->request, expressions->fields, field, VALUE_S);
    if (text != NULL && text->bytes.size > MAX_EXPRESSION_BYTES) {
        refuse_invalid(expressions->request, "%s is too long", field);
    }
    expressions->at = text == NULL ? "" : value_text(text);
    expressions->operators = 0;
    return text != NULL;
}

static _Noreturn void refuse_syntax(struct expressions *expressions)
{
    refuse_invalid(expressions->request, "syntax error near '%.20s'", expressions->at);
}

bool read_is_at(struct expressions *expressions, char character)
{
    while (*expressions->at == ' ') {
        expressions->at++;
    }
    return *expressions->at == character;
}

void read_end(struct expressions *expressions)
{
    if (!read_is_at(expressions, '\0')) {
        refuse_syntax(expressions);
    }
    if (expressions->operators > MAX_OPERATORS) {
        refuse_invalid(expressions->request, "an expression has too many operators");
    }
}

static size_t word_size(const char *text)
{
    size_t size = 0;
    while (isalnum((unsigned char)text[size]) || text[size] == '_') {
        size++;
    }
    return size;
}

bool read_token(struct expressions *expressions, const char *token)
{
    size_t size = strlen(token);
    bool found = !read_is_at(expressions, '\0') && strncasecmp(expressions->at, token, size) == 0 &&
                 (!isalpha((unsigned char)token[0]) || word_size(expressions->at) == size);
    expressions->at += found ? size : 0;
    return found;
}

void read_expected(struct expressions *expressions, const char *token)
{
    if (!read_token(expressions, token)) {
        refuse_syntax(expressions);
    }
}

bool read_operator(struct expressions *expressions, const char *token)
{
    bool found = read_token(expressions, token);
    expressions->operators += found;
    return found;
}

/* Unlike keywords, the names of functions have one case. */
bool read_function(struct expressions *expressions, const char *name)
{
    bool found = read_is_at(expressions, name[0]) &&
                 strncmp(expressions->at, name, strlen(name)) == 0 &&
                 read_operator(expressions, name);
    if (found) {
        read_expected(expressions, "(");
    }
    return found;
}

static const struct value *read_placeholder(struct expressions *expressions,
                                            const struct value *map, bool *used)
{
    const char *name = expressions->at;
    size_t size = 1 + word_size(name + 1);
    expressions->at += size;
    for (const struct value *each = map->first; each != NULL; each = each->next, used++) {
        if (strncmp(each->name, name, size) == 0 && each->name[size] == '\0' &&
            size <= MAX_PLACEHOLDER_BYTES) {
            *used = true;
            return each;
        }
    }
    refuse_invalid(expressions->request, "the placeholder %.*s is not defined", (int)size, name);
}

const struct value *read_value(struct expressions *expressions)
{
    if (!read_is_at(expressions, ':')) {
        refuse_syntax(expressions);
    }
    return read_placeholder(expressions, expressions->values,
                            expressions->used + value_count(expressions->names));
}

/* The service reserves hundreds of words, so only single letters and the keys' names may be bare.
 */
static const char *read_name(struct expressions *expressions)
{
    struct request *request = expressions->request;
    if (read_is_at(expressions, '#')) {
        const struct value *name =
            read_placeholder(expressions, expressions->names, expressions->used);
        return value_text(required_field(request, expressions->names, name->name, VALUE_S));
    }
    size_t size = word_size(expressions->at);
    const char *name = arena_text(request->scratch, expressions->at, size);
    bool is_letter = size == 1 && isalpha((unsigned char)name[0]);
    if (!is_letter && strcmp(name, request->table->partition.name) != 0 &&
        strcmp(name, request->table->sort.name) != 0) {
        refuse_invalid(request, "a placeholder was expected near '%.20s'", expressions->at);
    }
    expressions->at += size;
    return name;
}

struct path read_path(struct expressions *expressions)
{
    struct path path = {0};
    do {
        if (path.count == PATH_MAX_STEPS) {
            refuse_syntax(expressions);
        }
        path.steps[path.count++] = read_name(expressions);
    } while (read_token(expressions, "."));
    return path;
}

static bool paths_overlap(const struct path *a, const struct path *b)
{
    for (size_t i = 0; i < PATH_MAX_STEPS && a->steps[i] != NULL && b->steps[i] != NULL; i++) {
        if (strcmp(a->steps[i], b->steps[i]) != 0) {
            return false;
        }
    }
    return true;
}

void read_new_path(struct expressions *expressions, struct path *paths, size_t index)
{
    paths[index] = read_path(expressions);
    for (size_t i = 0; i < index; i++) {
        if (paths_overlap(&paths[i], &paths[index])) {
            refuse_invalid(expressions->request, "two paths overlap at %s", paths[i].steps[0]);
        }
    }
}

/* A path follows a comma or one of the three keywords of an update. */
struct path *read_path_room(struct expressions *expressions)
{
    size_t count = 3;
    for (const char *at = expressions->at; *at != '\0'; at++) {
        count += *at == ',';
    }
    return arena_array(expressions->request->scratch, count, sizeof(struct path));
}

struct value *path_follow(const struct path *path, size_t count, const struct value *item)
{
    struct value *value = (struct value *)item;
    for (size_t i = 0; i < count; i++) {
        value = value_member(value, path->steps[i]);
    }
    return value;
}
