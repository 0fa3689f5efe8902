/* Writes the specimen of a new format:
 *
 *     scripts/with-ministack build/test/make_dynamodb_specimen ministack */
#include <zlib.h>

#include "base/base64.h"

#include "dynamodb/specimen.h"
#include "dynamodb/tap.h"

static void import(void)
{
    struct call inner;
    struct restore *restore = NULL;
    const struct engine_ops *ops = store->engine->ops;
    call_init(&inner, store->host, store->timeout_us);
    assert_ok(ops->restore_begin(store->engine, &restore, &inner), inner);
    assert_ok(specimen_restore(restore, "Imported x", SPECIMEN_IMPORTED_AT, &inner), inner);
    assert_ok(ops->restore_commit(restore, SPECIMEN_IMPORTED_AT, &inner), inner);
    ops->restore_close(restore, &inner);
}

static void die_in_an_append(const char *event_words, enum tap_action action)
{
    struct tap *writer = tap_open();
    tap_rule(writer, (struct rule){"TransactWriteItems", NULL, action});
    assert_int_not_equal(tap_append(writer, event_words, NULL), TALLY_OK);
}

static void fill(void)
{
    import();
    OK(APPEND(KEY("k"), specimen_keyed()));
    OK(APPEND(NULL, specimen_big()));
    die_in_an_append("Buried x", DIE_BEFORE);
    read_patiently("");
    die_in_an_append("Unclosed x", DIE_AFTER);
    die_in_an_append("Unsent x", DIE_BEFORE);
    struct tap *writer = tap_open();
    OK(tap_stage(tap_begin(writer, "Uncommitted x", NULL), "Uncommitted y", NULL));
    writer->dead = true;
    for (size_t i = 0; i < SPECIMEN_COUNT; i++) {
        counter_next("invoice", 1);
    }
    OK(tally_checkpoint_advance(store, "search", SPECIMEN_IMPORTED_AT, NULL, &call));
}

static void put_node(struct buffer *out, const struct node *node)
{
    buffer_put_byte(out, node->kind == NODE_OBJECT ? '{' : '"');
    for (const struct node *member = node->first; member != NULL; member = member->next) {
        buffer_printf(out, "%s\"%s\":", member == node->first ? "" : ",", member->name);
        put_node(out, member);
    }
    if (node->kind == NODE_BYTES) {
        base64_encode(out, node->value);
    } else {
        buffer_put(out, node->value.bytes, node->value.size);
    }
    buffer_put_byte(out, node->kind == NODE_OBJECT ? '}' : '"');
}

TAPPED(specimen_is_written)
{
    fill();
    struct buffer out = {0};
    for (const struct node *item = service_scan(store_url()); item != NULL; item = item->next) {
        put_node(&out, item);
        buffer_put_byte(&out, '\n');
    }
    gzFile file = gzopen(SPECIMEN_FILE, "wbx9");
    assert_non_null(file);
    assert_int_equal(gzfwrite(out.bytes, 1, out.size, file), out.size);
    assert_int_equal(gzclose(file), Z_OK);
    buffer_free(&out);
}
