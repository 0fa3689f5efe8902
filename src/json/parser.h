/* A push parser that holds JSON to a grammar, given as tables of rules, in bounded memory.
 *
 * Each value has a target: its parent's, plus its field's offset. A rule's functions fill that in.
 * The parser refuses a field that is unknown, repeated or missing, and a value of the wrong kind.
 * A null for an optional field is as good as no field, unless the rule takes any value. Whatever is
 * TALLY_INVALID gets "line L, column C: " before its message. */
#ifndef TALLY_JSON_PARSER_H
#define TALLY_JSON_PARSER_H

#include "json/tokens.h"

#define JSON_MAX_RULE_DEPTH 12

struct json_field {
    const char *name;
    const struct json_rule *rule;
    size_t offset;
    bool required;
};

/* A whole value, lent to a rule. */
struct json_value {
    const char *name; /* of its field, or of the list that it is in */
    struct json_place place;

    /* A string unescaped, which has no NUL or lone surrogate but may not be UTF-8; a number as
     * written; for JSON_ANY, valid JSON without spacing. Each ends with NUL. */
    const char *text;
    size_t size;

    uint32_t present; /* of an object: bit N is set if it has fields[N] */
};

typedef tally_status json_take_fn(void *target, const struct json_value *value, struct call *call);

struct json_rule {
    enum json_kind kind; /* JSON_ANY is held to the limits of a payload */
    const char *noun;    /* with its article: "an event" */

    /* An object's, at most 32, ending with one that has no name. An array has one, for all its
     * elements. */
    const struct json_field *fields;

    /* Each is optional. */
    void (*open)(void *target, struct json_place place); /* at the start of an object or array */
    json_take_fn *take;                                  /* at the end of the value */
    const struct json_rule *otherwise;                   /* for a value of another kind */
};

/* Rules for a uint64_t, for an int64_t, for a bool, and for a value that nobody wants. */
extern const struct json_rule json_unsigned;
extern const struct json_rule json_signed;
extern const struct json_rule json_flag;
extern const struct json_rule json_ignored;

struct json_frame {
    const struct json_rule *rule;
    void *target;
    const char *name;
    struct json_place place;
    const struct json_field *field; /* whose value comes next */
    uint32_t seen;
    uint32_t present;
};

/* It must not move once it is fed. */
struct json_parser {
    struct json_tokens tokens;
    struct json_field root;
    void *root_target;
    struct json_frame frames[JSON_MAX_RULE_DEPTH];
    size_t depth;
    size_t copy_depth; /* the open objects and arrays of the JSON_ANY value being copied */
    struct buffer text;
    bool single;
    uint64_t value_count;
};

/* The input is any number of values that `rule` describes, one after another. */
void json_parser_init(struct json_parser *parser, const struct json_rule *rule, void *target);

/* Only the free follows a failure, or the finish. */
tally_status json_parser_feed(struct json_parser *parser, struct slice text, struct call *call);
tally_status json_parser_finish(struct json_parser *parser, struct call *call);
void json_parser_free(struct json_parser *parser);

/* Parses a text that is exactly one value. */
tally_status json_parse(struct slice text, const struct json_rule *rule, void *target,
                        struct call *call);

#endif
