#include "json/parser.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

#define SHOWN_BYTES 64

static tally_status locate(struct json_place place, tally_status status, struct call *call)
{
    if (status != TALLY_INVALID) {
        return status;
    }
    return call_wrap(call, status, "line %" PRIu64 ", column %" PRIu64, place.line, place.column);
}

static struct json_frame *top(struct json_parser *parser)
{
    assert(parser->depth > 0);
    return &parser->frames[parser->depth - 1];
}

/* ---- The ends of values ---- */

/* Hands the value of the top frame to its rule, and drops the frame. */
static tally_status deliver(struct json_parser *parser, struct call *call)
{
    const struct json_frame *frame = top(parser);
    struct json_value value = {.name = frame->name,
                               .place = frame->place,
                               .text = buffer_text(&parser->text),
                               .size = parser->text.size,
                               .present = frame->present};
    parser->depth--;
    if (value.text == NULL) {
        return call_no_memory(call);
    }
    json_take_fn *take = frame->rule->take;
    return take == NULL ? TALLY_OK : locate(value.place, take(frame->target, &value, call), call);
}

static tally_status end_container(struct json_parser *parser, struct call *call)
{
    const struct json_frame *frame = top(parser);
    const struct json_field *fields = frame->rule->fields;
    for (size_t i = 0; frame->rule->kind == JSON_OBJECT && fields[i].name != NULL; i++) {
        if (fields[i].required && (frame->present >> i & 1) == 0) {
            call_fail(call, TALLY_INVALID, "%s needs the field \"%s\"", frame->rule->noun,
                      fields[i].name);
            return locate(frame->place, TALLY_INVALID, call);
        }
    }
    return deliver(parser, call);
}

/* ---- Values of any kind, copied as they were written ---- */

static tally_status check_copy(struct json_parser *parser, bool whole, struct call *call)
{
    const char *name = top(parser)->name;
    if (parser->copy_depth > TALLY_MAX_JSON_DEPTH) {
        return call_fail(call, TALLY_INVALID, "\"%s\" is nested more than %d deep", name,
                         TALLY_MAX_JSON_DEPTH);
    }
    if (parser->text.size > TALLY_MAX_PAYLOAD_BYTES) {
        return call_fail(call, TALLY_INVALID, "\"%s\" exceeds the limit of %d bytes", name,
                         TALLY_MAX_PAYLOAD_BYTES);
    }
    if (whole && !text_is_utf8(buffer_slice(&parser->text))) {
        return call_fail(call, TALLY_INVALID, "\"%s\" is not valid UTF-8", name);
    }
    return parser->text.failed ? call_no_memory(call) : TALLY_OK;
}

static tally_status copy_token(struct json_parser *parser, const struct json_token *token,
                               struct call *call)
{
    size_t separated = parser->copy_depth > 0 && token->separator != 0;
    uint8_t *room = buffer_extend(&parser->text, separated + token->raw.size);
    if (room != NULL) {
        room[0] = token->separator;
        memcpy(room + separated, token->raw.bytes, token->raw.size);
    }
    parser->copy_depth += token->kind == JSON_OBJECT || token->kind == JSON_ARRAY;
    parser->copy_depth -= token->kind == JSON_END;

    bool whole = parser->copy_depth == 0;
    tally_status status = check_copy(parser, whole, call);
    if (status != TALLY_OK) {
        return locate(top(parser)->place, status, call);
    }
    return whole ? deliver(parser, call) : TALLY_OK;
}

/* ---- Strings ---- */

static unsigned escaped_unit(const uint8_t *escape)
{
    char digits[5] = {0};
    memcpy(digits, escape + 2, 4);
    return (unsigned)strtoul(digits, NULL, 16);
}

/* Whether a well-formed string has an escape that no C string of UTF-8 can hold. */
static bool has_unfit_escape(struct slice raw)
{
    bool awaiting_low = false;
    for (size_t at = 1; at < raw.size;) {
        const uint8_t *bytes = raw.bytes + at;
        bool is_unit = bytes[0] == '\\' && bytes[1] == 'u';
        unsigned unit = is_unit ? escaped_unit(bytes) : ' ';
        if (unit == 0 || awaiting_low != (unit >= 0xdc00 && unit <= 0xdfff)) {
            return true;
        }
        awaiting_low = unit >= 0xd800 && unit <= 0xdbff;
        at += is_unit ? sizeof "\\u0000" - 1 : 1 + (size_t)(bytes[0] == '\\');
    }
    return false;
}

static tally_status take_string(struct json_parser *parser, const struct json_token *token,
                                struct call *call)
{
    if (memchr(token->raw.bytes, '\\', token->raw.size) != NULL && has_unfit_escape(token->raw)) {
        call_fail(call, TALLY_INVALID,
                  "%.*s in \"%s\" has a control character (\\u0000) or half of a surrogate pair",
                  (int)LESSER(token->raw.size, SHOWN_BYTES), (const char *)token->raw.bytes,
                  top(parser)->name);
        return locate(token->place, TALLY_INVALID, call);
    }
    buffer_put(&parser->text, token->text.bytes, token->text.size);
    return deliver(parser, call);
}

/* ---- Keys ---- */

static tally_status refuse_unknown_field(const struct json_rule *rule, struct slice raw,
                                         struct call *call)
{
    char known[256] = "";
    for (const struct json_field *field = rule->fields; field->name != NULL; field++) {
        size_t size = strlen(known);
        snprintf(known + size, sizeof known - size, "%s%s", size == 0 ? "" : ", ", field->name);
    }
    return call_fail(call, TALLY_INVALID, "unknown field %.*s in %s, which may have: %s",
                     (int)LESSER(raw.size, SHOWN_BYTES), (const char *)raw.bytes, rule->noun,
                     known);
}

static bool is_named(const struct json_field *field, struct slice key)
{
    return key.size > 0 && (uint8_t)field->name[0] == key.bytes[0] &&
           strlen(field->name) == key.size && memcmp(field->name, key.bytes, key.size) == 0;
}

static tally_status take_key(struct json_frame *frame, const struct json_token *token,
                             struct call *call)
{
    const struct json_field *field = frame->rule->fields;
    while (field->name != NULL && !is_named(field, token->text)) {
        field++;
    }
    if (field->name == NULL) {
        return refuse_unknown_field(frame->rule, token->raw, call);
    }
    uint32_t bit = UINT32_C(1) << (field - frame->rule->fields);
    if ((frame->seen & bit) != 0) {
        return call_fail(call, TALLY_INVALID, "the field \"%s\" is repeated", field->name);
    }
    frame->seen |= bit;
    frame->field = field;
    return TALLY_OK;
}

/* ---- The starts of values ---- */

static tally_status refuse_kind(const struct json_frame *frame, enum json_kind kind,
                                struct call *call)
{
    static const char *const nouns[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array",        [JSON_STRING] = "a string",
        [JSON_NUMBER] = "a number",  [JSON_BOOLEAN] = "true or false", [JSON_NULL] = "null",
    };
    call_fail(call, TALLY_INVALID, "expected %s, but found %s", frame->rule->noun, nouns[kind]);
    if (frame->name != NULL) {
        call_wrap(call, TALLY_INVALID, "in \"%s\"", frame->name);
    }
    return locate(frame->place, TALLY_INVALID, call);
}

static const struct json_rule *rule_for(const struct json_rule *rule, enum json_kind kind)
{
    while (rule != NULL && rule->kind != kind && rule->kind != JSON_ANY) {
        rule = rule->otherwise;
    }
    return rule;
}

/* Gives the new value a frame, or NULL if it is a null that stands for no value. */
static struct json_frame *push(struct json_parser *parser, const struct json_token *token)
{
    struct json_frame *parent = parser->depth > 0 ? top(parser) : NULL;
    const struct json_field *field = parent != NULL ? parent->field : &parser->root;
    if (parent != NULL && parent->rule->kind == JSON_OBJECT) {
        if (token->kind == JSON_NULL && !field->required && field->rule->kind != JSON_ANY) {
            return NULL;
        }
        parent->present |= UINT32_C(1) << (field - parent->rule->fields);
    }
    assert(parser->depth < JSON_MAX_RULE_DEPTH);
    parser->frames[parser->depth] = (struct json_frame){
        .rule = field->rule,
        .target = (char *)(parent != NULL ? parent->target : parser->root_target) + field->offset,
        .name = field->name == NULL && parent != NULL ? parent->name : field->name,
        .place = token->place,
    };
    return &parser->frames[parser->depth++];
}

static tally_status start_value(struct json_parser *parser, const struct json_token *token,
                                struct call *call)
{
    if (parser->depth == 0 && parser->value_count++ > 0 && parser->single) {
        call_fail(call, TALLY_INVALID, "more follows %s", parser->root.rule->noun);
        return locate(token->place, TALLY_INVALID, call);
    }
    struct json_frame *frame = push(parser, token);
    if (frame == NULL) {
        return TALLY_OK;
    }
    const struct json_rule *rule = rule_for(frame->rule, token->kind);
    if (rule == NULL) {
        return refuse_kind(frame, token->kind, call);
    }
    frame->rule = rule;
    frame->field = rule->fields;
    buffer_clear(&parser->text);

    if (rule->kind == JSON_OBJECT || rule->kind == JSON_ARRAY) {
        if (rule->open != NULL) {
            rule->open(frame->target, token->place);
        }
        return TALLY_OK;
    }
    return rule->kind == JSON_STRING ? take_string(parser, token, call)
                                     : copy_token(parser, token, call);
}

static tally_status take_token(void *context, const struct json_token *token, struct call *call)
{
    struct json_parser *parser = context;
    if (parser->copy_depth > 0) {
        return copy_token(parser, token, call);
    }
    if (token->kind == JSON_KEY) {
        return locate(token->place, take_key(top(parser), token, call), call);
    }
    return token->kind == JSON_END ? end_container(parser, call) : start_value(parser, token, call);
}

/* ---- Feeding ---- */

void json_parser_init(struct json_parser *parser, const struct json_rule *rule, void *target)
{
    *parser = (struct json_parser){
        .tokens = {.take = take_token, .context = parser},
        .root = {.rule = rule},
        .root_target = target,
    };
}

/* A line that lacks its end is noticed only on the next, so this names both. */
static tally_status locate_malformed(struct json_parser *parser, tally_status status,
                                     struct call *call)
{
    if (!parser->tokens.malformed) {
        return status;
    }
    if (parser->depth > 0 && top(parser)->place.line != parser->tokens.place.line) {
        call_fail(call, status, "%s (in the value that starts on line %" PRIu64 ")", call->message,
                  top(parser)->place.line);
    }
    return locate(parser->tokens.place, status, call);
}

tally_status json_parser_feed(struct json_parser *parser, struct slice text, struct call *call)
{
    return locate_malformed(parser, json_tokens_feed(&parser->tokens, text, call), call);
}

tally_status json_parser_finish(struct json_parser *parser, struct call *call)
{
    tally_status status = locate_malformed(parser, json_tokens_finish(&parser->tokens, call), call);
    if (status == TALLY_OK && parser->depth > 0) {
        call_fail(call, TALLY_INVALID, "the input is cut short: what starts here never ends");
        return locate(top(parser)->place, TALLY_INVALID, call);
    }
    if (status == TALLY_OK && parser->single && parser->value_count == 0) {
        return call_fail(call, TALLY_INVALID, "expected %s, but found nothing",
                         parser->root.rule->noun);
    }
    return status;
}

void json_parser_free(struct json_parser *parser)
{
    json_tokens_free(&parser->tokens);
    buffer_free(&parser->text);
}

tally_status json_parse(struct slice text, const struct json_rule *rule, void *target,
                        struct call *call)
{
    struct json_parser parser;
    json_parser_init(&parser, rule, target);
    parser.single = true;
    tally_status status = json_parser_feed(&parser, text, call);
    if (status == TALLY_OK) {
        status = json_parser_finish(&parser, call);
    }
    json_parser_free(&parser);
    return status;
}

/* ---- Rules for every grammar ---- */

static tally_status take_unsigned(void *target, const struct json_value *value, struct call *call)
{
    if (!text_to_u64(value->text, target)) {
        return call_fail(call, TALLY_INVALID,
                         "\"%s\" must be a whole number from 0 to 2^64 - 1, in digits; not %.*s",
                         value->name, SHOWN_BYTES, value->text);
    }
    return TALLY_OK;
}

static tally_status take_signed(void *target, const struct json_value *value, struct call *call)
{
    if (!text_to_i64(value->text, target)) {
        return call_fail(call, TALLY_INVALID,
                         "\"%s\" must be a whole number that fits in 64 bits, in digits; not %.*s",
                         value->name, SHOWN_BYTES, value->text);
    }
    return TALLY_OK;
}

static tally_status take_flag(void *target, const struct json_value *value, struct call *call)
{
    *(bool *)target = strcmp(value->text, "true") == 0;
    return TALLY_OK;
}

const struct json_rule json_unsigned = {JSON_NUMBER, "a whole number", .take = take_unsigned};
const struct json_rule json_signed = {JSON_NUMBER, "a whole number", .take = take_signed};
const struct json_rule json_flag = {JSON_BOOLEAN, "true or false", .take = take_flag};
const struct json_rule json_ignored = {JSON_ANY, "a value"};
