/* The entries that leases and snapshots are kept in, through the engine's own table. */
#include "core/store.h"

/* These declare `call`, a name that the library has for parameters. */
#include "contract/suite.h"
#include "contract/upgrade.h"

static tally_status put_in(tally_store *into, struct entry_write write, tally_call *caller)
{
    struct call inner;
    tally_status status = store_enter(into, &inner, caller);
    write.kind = write.kind != 0 ? write.kind : REGISTER_SNAPSHOT;
    if (status == TALLY_OK) {
        status = into->engine->ops->entry_write(into->engine, &write, &inner);
    }
    return store_leave(&inner, status, caller);
}

#define PUT(...) put_in(store, (struct entry_write){__VA_ARGS__}, &call)
#define VERSION(value, detail) (&(struct entry_version){true, value, detail})
#define ABSENT (&(struct entry_version){0})

static struct entry_read get(enum register_kind kind, const char *name)
{
    struct call inner;
    struct entry_read read = {
        .kind = kind, .name = name, .with_checkpoint = kind == REGISTER_LEASE};
    assert_ok(store_enter(store, &inner, &call), inner);
    assert_ok(store->engine->ops->entry_read(store->engine, &read, &inner), inner);
    return read;
}

/* As "value detail bytes @checkpoint". */
static const char *shown(enum register_kind kind, const char *name)
{
    struct entry_read read = get(kind, name);
    const char *words = !read.found ? "absent"
                                    : text("%" PRId64 " %" PRId64 " %s @%" PRId64, read.value,
                                           read.detail, buffer_text(&read.bytes), read.checkpoint);
    buffer_free(&read.bytes);
    return words;
}

static const char *listed(enum register_kind kind)
{
    struct call inner;
    struct register_page page = {0};
    assert_ok(store_enter(store, &inner, &call), inner);
    assert_ok(store->engine->ops->register_list(
                  store->engine, &(struct register_range){.kind = kind}, &page, &inner),
              inner);
    const char *words = "";
    for (const struct named_value *one = page.registers; one < page.registers + page.count; one++) {
        words = text("%s%s=%" PRId64 "/%" PRId64 " ", words, one->name, one->value, one->delta);
    }
    arena_free(&page.names);
    return words;
}

CLAIM(entry_is_written_only_if_it_and_its_guard_are_as_expected)
{
    assert_string_equal(shown(REGISTER_SNAPSHOT, "a"), "absent");
    FAILS(TALLY_CONFLICT, PUT(.name = "a", .expected = VERSION(0, 0)));
    OK(PUT(.name = "a", .value = 1, .detail = -2, .bytes = slice_of_text("x'"),
           .expected = ABSENT));
    FAILS(TALLY_CONFLICT, PUT(.name = "a", .expected = ABSENT));
    FAILS(TALLY_CONFLICT, PUT(.name = "a", .expected = VERSION(1, 2)));
    assert_string_equal(shown(REGISTER_SNAPSHOT, "a"), "1 -2 x' @0");
    assert_string_equal(shown(REGISTER_LEASE, "a"), "absent");
    OK(PUT(.name = "a", .value = 3, .expected = VERSION(1, -2)));
    assert_string_equal(shown(REGISTER_SNAPSHOT, "a"), "3 0  @0");

    FAILS(TALLY_CONFLICT, PUT(.name = "b", .guard = "a", .guard_version = *VERSION(1, 0)));
    FAILS(TALLY_CONFLICT, PUT(.name = "b", .guard = "c", .guard_version = *VERSION(0, 0)));
    FAILS(TALLY_CONFLICT,
          PUT(.name = "b", .expected = ABSENT, .guard = "c", .guard_version = *VERSION(0, 0)));
    FAILS(TALLY_CONFLICT,
          PUT(.name = "a", .remove = true, .guard = "c", .guard_version = *VERSION(0, 0)));
    assert_string_equal(listed(REGISTER_SNAPSHOT), "a=3/0 ");
    OK(PUT(.name = "b", .value = 4, .detail = 5, .guard = "a", .guard_version = *VERSION(3, 0)));
    assert_string_equal(listed(REGISTER_SNAPSHOT), "a=3/0 b=4/5 ");
    assert_string_equal(listed(REGISTER_LEASE), "");
    OK(PUT(.name = "a", .remove = true));
    OK(PUT(.name = "a", .remove = true));
    assert_string_equal(listed(REGISTER_SNAPSHOT), "b=4/5 ");
}

CLAIM(entry_and_checkpoint_change_together_or_not_at_all)
{
    struct register_change change = {
        .kind = REGISTER_CHECKPOINT, .name = "p", .verb = REGISTER_RAISE, .operand = 7};
    OK(PUT(REGISTER_LEASE, "p", .value = 1, .expected = ABSENT, .checkpoint = &change));
    change.operand = 9;
    const enum register_verb verbs[] = {REGISTER_DELETE, REGISTER_SET, REGISTER_RAISE};
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        change.verb = verbs[i];
        FAILS(TALLY_CONFLICT, PUT(REGISTER_LEASE, "p", .expected = ABSENT, .checkpoint = &change));
        FAILS(TALLY_CONFLICT,
              PUT(REGISTER_LEASE, "p", .expected = VERSION(2, 0), .checkpoint = &change));
    }
    assert_string_equal(shown(REGISTER_LEASE, "p"), "1 0  @7");
    change.operand = 2;
    OK(PUT(REGISTER_LEASE, "p", .value = 2, .expected = VERSION(1, 0), .checkpoint = &change));
    assert_string_equal(shown(REGISTER_LEASE, "p"), "2 0  @7");
    change.verb = REGISTER_SET;
    OK(PUT(REGISTER_LEASE, "p", .value = 3, .expected = VERSION(2, 0), .checkpoint = &change));
    assert_string_equal(shown(REGISTER_LEASE, "p"), "3 0  @2");
    change.verb = REGISTER_DELETE;
    OK(PUT(REGISTER_LEASE, "p", .value = 4, .expected = VERSION(3, 0), .checkpoint = &change));
    assert_string_equal(shown(REGISTER_LEASE, "p"), "4 0  @0");
    assert_string_equal(checkpoints_of(store), "");
}

static tally_status create_own(struct racer *racer)
{
    struct register_change change = {.kind = REGISTER_CHECKPOINT,
                                     .name = "p",
                                     .verb = REGISTER_SET,
                                     .operand = (int64_t)racer->index};
    return put_in(racer->store,
                  (struct entry_write){REGISTER_LEASE, "p", .value = change.operand,
                                       .expected = ABSENT, .checkpoint = &change},
                  &racer->call);
}

CLAIM(entry_in_a_race_has_one_writer)
{
    assert_int_equal(winners(race(6, create_own, NULL), 6, TALLY_CONFLICT), 1);
    struct entry_read read = get(REGISTER_LEASE, "p");
    buffer_free(&read.bytes);
    assert_int_equal(read.value, read.checkpoint);
}

CLAIM(entries_of_any_size_pass_the_check_and_leave_the_store_empty)
{
    const char *empty = export_text(store);
    static uint8_t bytes[ENTRY_MAX_BYTES];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (uint8_t)(i * 7);
    }
    OK(PUT(.name = "large", .bytes = {bytes, sizeof bytes}));
    OK(PUT(REGISTER_LEASE, "p", .value = 1));
    struct entry_read read = get(REGISTER_SNAPSHOT, "large");
    assert_int_equal(read.bytes.size, sizeof bytes);
    assert_memory_equal(read.bytes.bytes, bytes, sizeof bytes);
    buffer_free(&read.bytes);

    OK(tally_check(store, NULL, NULL, &call));
    assert_string_equal(export_text(store), empty);
    struct decoder input = decoder_of(slice_of_text(empty));
    OK(tally_import(store, test_read_from_decoder, &input, NULL, &call));
}
