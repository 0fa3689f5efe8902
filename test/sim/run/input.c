/* Events, queries and appends. A few types and tags serve them all, so that they often overlap. */
#include "sim/run/run.h"

#define MAX_SMALL_EVENTS 3

/* More pointers than one transaction takes, and more positions than a bucket has. */
#define LARGE_EVENTS 104
#define LONG_EVENTS 300

static const char *const types[] = {"A", "B", "C"};
static const char *const tags[] = {"w", "x", "y", "z"};

#define NEW_ARRAY(run, type, count)                                                                \
    ((type *)world_allocate(&(run)->world, (count) * sizeof(type) + 1))

/* `count` different ones among the first `known` names, or all of those. */
static const char **some_of(struct run *run, const char *const *names, size_t known, size_t *count)
{
    *count = LESSER(*count, known);
    const char **chosen = NEW_ARRAY(run, const char *, TALLY_MAX_TAGS);
    size_t start = world_below(&run->world, known);
    for (size_t i = 0; i < *count; i++) {
        chosen[i] = names[(start + i) % known];
    }
    return chosen;
}

static const char *numbered(struct run *run, const char *prefix, uint64_t number)
{
    return arena_printf(&run->world.arena, "%s%zu", prefix, (size_t)number);
}

tally_event input_event(struct run *run, const char *type, const char *const *event_tags,
                        size_t count)
{
    const char *data = numbered(run, "", ++run->serial);
    return (tally_event){type, event_tags, count, data, strlen(data)};
}

static void pad(struct run *run, tally_event *event, size_t size)
{
    event->data = memcpy(world_allocate(&run->world, size), event->data, event->data_size);
    event->data_size = size;
    event->data_encoding = TALLY_BYTES;
}

/* A few have more tags than a scope lists, fill a chunk, or spill out of one item. */
static tally_event random_event(struct run *run)
{
    struct world *world = &run->world;
    size_t count = world_one_in(world, 8) ? 0 : 1 + world_one_in(world, 2);
    const char **chosen = some_of(run, tags, run->plan.tags, &count);
    for (size_t more = world_one_in(world, 100) ? 30 : 0; more > 0; more--) {
        chosen[count++] = numbered(run, "rare", more);
    }
    tally_event event = input_event(run, types[world_below(world, run->plan.types)], chosen, count);
    if (world_one_in(world, 12)) {
        size_t size =
            world_one_in(world, 200) ? 450 * KIB : (size_t)world_between(world, 1500, 4500);
        pad(run, &event, size % 8 == 1 ? size + 8 * KIB : size);
    }
    return event;
}

tally_query input_query(struct run *run)
{
    struct world *world = &run->world;
    size_t count = world_one_in(world, 8) ? 0 : 1 + world_one_in(world, 3);
    tally_query_item *items = NEW_ARRAY(run, tally_query_item, count);
    for (tally_query_item *item = items; item < items + count; item++) {
        item->type_count = world_one_in(world, 2) ? 0 : 1 + world_one_in(world, 3);
        item->types = some_of(run, types, run->plan.types, &item->type_count);
        item->tag_count = world_one_in(world, 5) ? 0 : 1 + world_one_in(world, 4);
        item->tags = some_of(run, tags, run->plan.tags, &item->tag_count);
    }
    return (tally_query){items, count};
}

/* One type or one tag, so that a writer is only waited for if that one is announced. */
tally_query input_narrow_query(struct run *run)
{
    struct world *world = &run->world;
    tally_query_item *item = NEW_ARRAY(run, tally_query_item, 1);
    *item = world_one_in(world, 2)
                ? (tally_query_item){&types[world_below(world, run->plan.types)], 1}
                : (tally_query_item){NULL, 0, &tags[world_below(world, run->plan.tags)], 1};
    return (tally_query){item, 1};
}

/* Mostly at or just below the newest, where the races are. */
uint64_t input_position(struct run *run)
{
    uint64_t newest = run->newest_position;
    switch (world_below(&run->world, 8)) {
    case 0:
        return 0;
    case 1:
        return newest + world_below(&run->world, 4);
    case 2:
    case 3:
        return newest - world_below(&run->world, LESSER(newest, 6) + 1);
    default:
        return newest;
    }
}

static const tally_condition *random_condition(struct run *run)
{
    tally_condition *condition = NEW_ARRAY(run, tally_condition, 1);
    condition->query = input_query(run);
    condition->after = input_position(run);
    return condition;
}

const tally_condition *input_locking(struct run *run, const char *const *names, size_t count)
{
    static const char *const never[] = {"Never"};
    tally_query_item *item = NEW_ARRAY(run, tally_query_item, 1);
    *item = (tally_query_item){never, 1, names, count};
    tally_condition *condition = NEW_ARRAY(run, tally_condition, 1);
    condition->query = (tally_query){item, 1};
    return condition;
}

tally_command input_command(struct run *run, enum bulk bulk)
{
    struct world *world = &run->world;
    size_t usual = world_one_in(world, 2) ? 1 : 1 + world_below(world, MAX_SMALL_EVENTS);
    bool is_long = bulk == BULK_LARGE && world_one_in(world, 4);
    size_t count = is_long ? LONG_EVENTS : bulk == BULK_LARGE ? LARGE_EVENTS : usual;
    tally_event *events = NEW_ARRAY(run, tally_event, count);
    for (size_t i = 0; i < count; i++) {
        if (i + usual >= count) {
            events[i] = random_event(run);
        } else {
            events[i] = input_event(run, is_long ? types[0] : numbered(run, "Rare", i), NULL, 0);
        }
    }
    tally_command command = {events, count};
    if (world_one_in(world, run->plan.condition_odds)) {
        command.condition = random_condition(run);
    } else if (run->plan.locks_all) {
        command.condition = input_locking(run, tags, run->plan.tags);
    }
    return command;
}

struct draft *input_draft(struct run *run, size_t command_count, enum bulk bulk)
{
    struct world *world = &run->world;
    tally_command *commands = NEW_ARRAY(run, tally_command, command_count);
    for (size_t i = 0; i < command_count; i++) {
        commands[i] = input_command(run, i == 0 ? bulk : BULK_SMALL);
    }
    struct draft *draft = NEW_ARRAY(run, struct draft, 1);
    *draft = (struct draft){commands, command_count, TALLY_APPEND_OPTIONS()};
    draft->options.ignore_own_events = world_one_in(world, 2);
    draft->options.condition = world_one_in(world, 16) ? random_condition(run) : NULL;
    return draft;
}

tally_command input_sweep(struct run *run)
{
    size_t count = LESSER(run->plan.types, COUNT_OF(types));
    tally_event *events = NEW_ARRAY(run, tally_event, count);
    for (size_t i = 0; i < count; i++) {
        events[i] = input_event(run, types[i], tags, run->plan.tags);
    }
    return (tally_command){events, count};
}
