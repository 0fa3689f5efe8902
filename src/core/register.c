#include "core/register.h"

#include <inttypes.h>
#include <stdio.h>

#include "format/event.h"
#include "format/version.h"

struct register_name register_key_name(const char *counter, const char *key)
{
    struct register_name name;
    int size =
        snprintf(name.text, sizeof name.text, "%s%c%s", counter, REGISTER_KEY_SEPARATOR, key);
    assert(size <= TALLY_MAX_COUNTER_KEY_BYTES + 1);
    return name;
}

struct register_name register_key_counter(const char *name)
{
    struct register_name counter;
    int size = (int)strcspn(name, (const char[]){REGISTER_KEY_SEPARATOR, '\0'});
    snprintf(counter.text, sizeof counter.text, "%.*s", size, name);
    return counter;
}

tally_status register_key_check(const char *counter, const char *key, struct call *call)
{
    tally_status status = name_check("counter name", counter, call);
    if (status == TALLY_OK) {
        status = name_check("key", key, call);
    }
    if (status == TALLY_OK && strlen(counter) + strlen(key) > TALLY_MAX_COUNTER_KEY_BYTES) {
        return call_fail(call, TALLY_INVALID,
                         "a counter's name and a key have at most %d bytes together",
                         TALLY_MAX_COUNTER_KEY_BYTES);
    }
    return status;
}

/* ---- Changes ---- */

tally_status register_change_check_format(const struct register_change *change, uint64_t format,
                                          struct call *call)
{
    if (!register_change_needs_upgrade(change)) {
        return TALLY_OK;
    }
    return format_require_newest(format, change->key != NULL ? "a counter's key" : "a deletion",
                                 call);
}

static tally_status refuse_sum(const struct register_change *change, int64_t value,
                               struct call *call)
{
    int64_t sum = 0;
    bool overflows = __builtin_add_overflow(value, change->operand, &sum);
    bool too_low = change->has_min && (overflows ? change->operand < 0 : sum < change->min);
    bool too_high = change->has_max && (overflows ? change->operand > 0 : sum > change->max);
    if (!too_low && !too_high) {
        assert(overflows);
        return call_fail(call, TALLY_OVERFLOW,
                         "counter \"%s\" is %" PRId64 ", and adding %" PRId64 " would overflow",
                         change->name, value, change->operand);
    }
    return call_fail(call, TALLY_CONFLICT,
                     "counter \"%s\" is %" PRId64 ", and adding %" PRId64
                     " would leave it %s %" PRId64,
                     change->name, value, change->operand,
                     too_low ? "below the minimum of" : "above the maximum of",
                     too_low ? change->min : change->max);
}

tally_status register_apply(const struct register_change *change, int64_t *value, struct call *call)
{
    if (!register_accepts(change, *value)) {
        return refuse_sum(change, *value, call);
    }
    switch (change->verb) {
    case REGISTER_ADD:
        *value += change->operand;
        break;
    case REGISTER_RAISE:
        *value = GREATER(*value, change->operand);
        break;
    case REGISTER_SET:
        *value = change->operand;
        break;
    case REGISTER_DELETE:
        *value = 0;
        break;
    }
    return TALLY_OK;
}

struct value_range register_accepted_values(const struct register_change *change)
{
    int64_t delta = change->verb == REGISTER_ADD ? change->operand : 0;
    struct value_range range;
    bool least_overflows =
        __builtin_sub_overflow(change->has_min ? change->min : INT64_MIN, delta, &range.least);
    bool most_overflows =
        __builtin_sub_overflow(change->has_max ? change->max : INT64_MAX, delta, &range.most);
    if ((least_overflows && delta < 0) || (most_overflows && delta > 0)) {
        return (struct value_range){.least = 1, .most = 0};
    }
    return (struct value_range){.least = least_overflows ? INT64_MIN : range.least,
                                .most = most_overflows ? INT64_MAX : range.most};
}

tally_status register_repeat(const struct register_change *change, struct named_value known,
                             int64_t *value, struct call *call)
{
    if (known.delta != change->operand) {
        return call_fail(call, TALLY_INVALID,
                         "key \"%s\" was used to add %" PRId64 " to counter \"%s\", not %" PRId64,
                         change->key, known.delta, change->name, change->operand);
    }
    *value = known.value;
    return TALLY_OK;
}

/* ---- Listings ---- */

/* Makes `text` the lowest UTF-8 above all that start with it, or "" if there is none: servers take
 * nothing but UTF-8 for a bound. That is the text with the next code point in place of its last. */
static void raise_last_code_point(char *text)
{
    static const uint8_t leads[] = {0, 0x00, 0xc0, 0xe0, 0xf0}; /* by the size of the sequence */
    uint8_t *bytes = (uint8_t *)text;
    size_t end = strlen(text);
    while (end > 0) {
        size_t start = end - 1;
        while (start > 0 && (bytes[start] & 0xc0) == 0x80) {
            start--;
        }
        assert(end - start < COUNT_OF(leads));
        uint32_t point = bytes[start] ^ leads[end - start];
        for (size_t i = start + 1; i < end; i++) {
            point = point << 6 | (bytes[i] & 0x3f);
        }
        end = start;
        point = point == 0xd7ff ? 0xe000 : point + 1; /* surrogates are not encoded */
        if (point <= 0x10ffff) {
            size_t size = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
            for (size_t i = size - 1; i > 0; i--, point >>= 6) {
                bytes[start + i] = (uint8_t)(0x80 | (point & 0x3f));
            }
            bytes[start] = (uint8_t)(leads[size] | point);
            end += size;
            break;
        }
    }
    bytes[end] = '\0';
}

struct register_range register_range_of_prefix(enum register_kind kind, const char *prefix)
{
    struct register_range range = {.kind = kind};
    assert(strlen(prefix) + 2 <= sizeof range.from.text);
    memcpy(range.from.text, prefix, strlen(prefix) + 1);
    range.below = range.from;
    raise_last_code_point(range.below.text);
    return range;
}

struct register_range register_range_of_keys(const char *counter)
{
    return register_range_of_prefix(REGISTER_KEY, register_key_name(counter, "").text);
}

void register_range_skip(struct register_range *range, const char *name)
{
    if (name[0] != '\0' && strcmp(name, range->from.text) >= 0) {
        snprintf(range->from.text, sizeof range->from.text, "%s\x01", name);
    }
}

tally_status register_page_add(struct register_page *page, struct named_value reg,
                               struct call *call)
{
    assert(page->count < REGISTER_PAGE_REGISTERS);
    reg.name = arena_text(&page->names, reg.name, strlen(reg.name));
    if (reg.name == NULL) {
        return call_no_memory(call);
    }
    page->registers[page->count++] = reg;
    return TALLY_OK;
}
