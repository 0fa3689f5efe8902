#include "contract/model.h"

static bool is_among(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (names[i] == name) {
            return true;
        }
    }
    return false;
}

static bool matches(const tally_query *wanted, const tally_event *candidate)
{
    for (size_t i = 0; i < wanted->item_count; i++) {
        const tally_query_item *item = &wanted->items[i];
        bool fits =
            item->type_count == 0 || is_among(candidate->type, item->types, item->type_count);
        for (size_t tag = 0; tag < item->tag_count && fits; tag++) {
            fits = is_among(item->tags[tag], candidate->tags, candidate->tag_count);
        }
        if (fits) {
            return true;
        }
    }
    return wanted->item_count == 0;
}

uint64_t model_last_position(const struct model *model)
{
    return model->count == 0 ? 0 : model->log[model->count - 1].position;
}

void model_add(struct model *model, const tally_command *commands, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t at = 0; at < commands[i].event_count; at++) {
            tally_event added = commands[i].events[at];
            added.position = model_last_position(model) + 1;
            model->log[model->count++] = added;
        }
    }
}

bool model_conflicts(struct model *model, const tally_command *commands, size_t index,
                     bool ignore_own_events, uint64_t position)
{
    const tally_condition *condition = commands[index].condition;
    if (condition == NULL) {
        return false;
    }
    struct model visible = *model;
    model_add(&visible, commands, ignore_own_events ? 0 : index);
    for (size_t i = 0; i < visible.count; i++) {
        const tally_event *candidate = &visible.log[i];
        if (candidate->position > condition->after && matches(&condition->query, candidate) &&
            (position == 0 || position == candidate->position)) {
            return true;
        }
    }
    return false;
}

struct found model_read(const struct model *model, const tally_query *wanted,
                        const tally_read_options *options)
{
    uint64_t before = options->before == 0 ? UINT64_MAX : options->before;
    size_t limit = options->limit == 0 ? model->count : options->limit;
    tally_event *events = calloc(limit + 1, sizeof *events);
    assert(events != NULL);
    struct found found = {events, 0, LESSER(model_last_position(model), before - 1)};
    for (size_t i = 0; i < model->count && found.count < limit && !options->head_only; i++) {
        const tally_event *candidate = &model->log[options->backwards ? model->count - 1 - i : i];
        if (candidate->position > options->after && candidate->position < before &&
            matches(wanted, candidate)) {
            events[found.count++] = *candidate;
        }
    }
    if (!options->backwards && found.count > 0 && found.count == options->limit) {
        found.head = events[found.count - 1].position;
    }
    if (!options->backwards && options->head_only) {
        found.head = LESSER(found.head, options->after);
    }
    return found;
}

void model_assert_read(const struct model *model, tally_store *from, const tally_query *wanted,
                       const tally_read_options *options)
{
    struct found expected = model_read(model, wanted, options);
    tally_cursor *cursor = NULL;
    OK(tally_read(from, wanted, options, &cursor, &call));
    for (size_t i = 0; i <= expected.count; i++) {
        const tally_event *next = NULL;
        OK(tally_cursor_next(cursor, &next, &call));
        assert_int_equal(next == NULL ? 0 : next->position, expected.events[i].position);
        if (next != NULL) {
            assert_same_event(next, &expected.events[i]);
        }
    }
    bool cut_short = !options->backwards && expected.count > 0 && expected.count == options->limit;
    uint64_t highest = options->before == 0 ? TALLY_MAX_POSITION : options->before - 1;
    assert_in_range(tally_cursor_head(cursor), expected.head,
                    subject->gapless || cut_short ? expected.head : highest);
    tally_cursor_close(cursor);
    free((void *)expected.events);
}
