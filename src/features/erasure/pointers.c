#include "features/erasure/pointers.h"

#include <stdio.h>

#include "base/text.h"
#include "json/tree.h"

const char *pointer_enter(const char *pointer, struct slice name)
{
    if (pointer == NULL || *pointer++ != '/') {
        return NULL;
    }
    size_t at = 0;
    for (; *pointer != '/' && *pointer != '\0'; pointer++, at++) {
        uint8_t byte = (uint8_t)*pointer;
        if (byte == '~' && pointer[1] != '\0') {
            byte = *++pointer == '0' ? '~' : '/';
        }
        if (at == name.size || name.bytes[at] != byte) {
            return NULL;
        }
    }
    return at == name.size ? pointer : NULL;
}

/* A pointer may itself hold what is to be erased, so no message quotes it. */
tally_status pointer_check(const char *pointer, struct call *call)
{
    if (pointer_enter(pointer, slice_of_text("data")) == NULL &&
        pointer_enter(pointer, slice_of_text("metadata")) == NULL) {
        return call_fail(call, TALLY_INVALID,
                         "a field is a JSON Pointer that starts with /data or /metadata, such as "
                         "/data/email");
    }
    for (const char *tilde = pointer; (tilde = strchr(tilde, '~')) != NULL; tilde++) {
        if (tilde[1] != '0' && tilde[1] != '1') {
            return call_fail(call, TALLY_INVALID, "in a JSON Pointer, write ~ as ~0 and / as ~1");
        }
    }
    return text_is_utf8(slice_of_text(pointer))
               ? TALLY_OK
               : call_fail(call, TALLY_INVALID, "the pointer is not UTF-8");
}

struct walk {
    struct slice json;
    size_t at;
    size_t base;
    size_t count; /* of the pointers */
    cut_vector *cuts;
    struct arena arena;
};

static uint8_t peek(const struct walk *walk)
{
    return walk->at < walk->json.size ? walk->json.bytes[walk->at] : 0;
}

static void pass_string(struct walk *walk)
{
    for (walk->at++; peek(walk) != '"' && peek(walk) != 0; walk->at++) {
        walk->at += peek(walk) == '\\';
    }
    walk->at = LESSER(walk->at + 1, walk->json.size);
}

/* Stops at the comma or bracket after the value. */
static void pass_value(struct walk *walk)
{
    size_t depth = 0;
    for (uint8_t byte; (byte = peek(walk)) != 0;) {
        bool closes = byte == '}' || byte == ']';
        if (depth == 0 && (closes || byte == ',')) {
            return;
        }
        depth = depth + (byte == '{' || byte == '[') - closes;
        if (byte == '"') {
            pass_string(walk);
        } else {
            walk->at++;
        }
    }
}

/* Passes a member's name and its colon, and gives the name unescaped. */
static struct slice take_name(struct walk *walk)
{
    size_t start = walk->at;
    pass_string(walk);
    struct slice quoted = {walk->json.bytes + start, walk->at - start};
    walk->at += peek(walk) == ':';
    if (quoted.size < 2 || memchr(quoted.bytes, '\\', quoted.size) == NULL) {
        return (struct slice){quoted.bytes + 1, quoted.size - LESSER(quoted.size, 2)};
    }
    const struct node *name = NULL;
    arena_clear(&walk->arena);
    walk->cuts->failed |= node_parse(quoted, NULL, &walk->arena, &name) == TALLY_NO_MEMORY;
    return name == NULL ? quoted : name->value;
}

static void cut_from(struct walk *walk, size_t start, bool leaves_null)
{
    struct cut cut = {walk->base + start, walk->at - start, leaves_null};
    cut_vector *cuts = walk->cuts;
    if (cuts->count > 0 && !leaves_null) {
        struct cut *last = &cuts->items[cuts->count - 1];
        if (last->offset + last->size == cut.offset) {
            last->size += cut.size;
            return;
        }
    }
    vector_push(cuts, cut);
}

static void cut_element(struct walk *walk)
{
    size_t start = walk->at;
    bool is_null = peek(walk) == 'n';
    pass_value(walk);
    if (!is_null) {
        cut_from(walk, start, true);
    }
}

/* A member takes the comma before it along, or if it comes first, the one after it. */
static void cut_member(struct walk *walk, size_t start, bool comes_first)
{
    pass_value(walk);
    walk->at += comes_first && peek(walk) == ',';
    cut_from(walk, comes_first ? start : start - 1, false);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than TALLY_MAX_JSON_DEPTH */
static void visit(struct walk *walk, const char *const *pointers, size_t depth)
{
    bool is_object = peek(walk) == '{';
    if ((!is_object && peek(walk) != '[') || depth > TALLY_MAX_JSON_DEPTH) {
        pass_value(walk);
        return;
    }
    walk->at++;
    bool any_stays = false;
    for (size_t index = 0; peek(walk) != '}' && peek(walk) != ']' && peek(walk) != 0; index++) {
        size_t start = walk->at;
        char digits[sizeof "18446744073709551615"];
        snprintf(digits, sizeof digits, "%zu", index);
        struct slice name = is_object ? take_name(walk) : slice_of_text(digits);
        const char *inner[TALLY_MAX_ERASED_NAMES];
        bool is_named = false;
        bool is_entered = false;
        for (size_t i = 0; i < walk->count; i++) {
            inner[i] = pointer_enter(pointers[i], name);
            is_entered |= inner[i] != NULL;
            is_named |= inner[i] != NULL && inner[i][0] == '\0';
        }
        if (is_named && is_object) {
            cut_member(walk, start, !any_stays);
        } else if (is_named) {
            cut_element(walk);
        } else if (is_entered) {
            visit(walk, inner, depth + 1);
        } else {
            pass_value(walk);
        }
        any_stays |= !is_named;
        walk->at += peek(walk) == ',';
    }
    walk->at += peek(walk) != 0;
}

void pointers_find(const char *const *pointers, size_t count, struct slice json, size_t base,
                   cut_vector *cuts)
{
    assert(count <= TALLY_MAX_ERASED_NAMES);
    struct walk walk = {.json = json, .base = base, .count = count, .cuts = cuts};
    visit(&walk, pointers, 0);
    arena_free(&walk.arena);
}
