/* The body of one of DynamoDB's replies. It gets a verdict, and each object in it is refused or
 * decoded as a stored item, whose key then reads the same once it is written. */
#include "engines/dynamodb/client/bulk.h"
#include "engines/dynamodb/format/register_item.h"
#include "fuzz.h"

static void rewrite_key(const struct address *address)
{
    struct buffer text = {0};
    buffer_put_text(&text, "{\"PK\":");
    address_put_partition(&text, "", address);
    buffer_put_text(&text, ",\"SK\":");
    address_put_sort(&text, address);
    buffer_put_text(&text, "}");

    struct reply reply = {0};
    struct address again;
    assert(ddb_reply_parse(&reply, 200, buffer_slice(&text)));
    assert(address_parse(reply.root, &again));
    assert(address_compare(address, &again) == 0);
    ddb_reply_free(&reply);
    buffer_free(&text);
}

static void try_item(const struct node *node, struct call *call)
{
    struct address address;
    if (address_parse(node, &address)) {
        rewrite_key(&address);
    }
    struct register_state reg;
    fuzz_succeeded(dynamodb_register_parse(node, &reg, call),
                   ALLOW(TALLY_DAMAGED) | ALLOW(TALLY_UNSUPPORTED), call->message);

    struct item item;
    address_vector addresses = {0};
    if (fuzz_succeeded(bulk_parse_item(node, &item, call), ALLOW(TALLY_DAMAGED), call->message)) {
        assert(node_item_size(node) > 0);
        address_decode_all(item.others, &addresses);
    }
    vector_free(&addresses);
}

static void try_all(const struct node *node, struct call *call)
{
    if (node != NULL && node->kind == NODE_OBJECT) {
        try_item(node, call);
    }
    for (const struct node *member = node_first(node); member != NULL; member = member->next) {
        try_all(member, call);
    }
}

void fuzz_one(struct slice input)
{
    struct call call;
    call_init(&call, &host_system, 0);
    struct reply reply = {0};
    assert(ddb_reply_parse(&reply, 400, input));
    assert(reply.kind != REPLY_NONE && reply.kind != REPLY_DONE);
    assert(ddb_reply_parse(&reply, 200, input));
    assert(reply.kind == (reply.root != NULL ? REPLY_DONE : REPLY_IN_DOUBT));
    try_all(reply.root, &call);
    ddb_reply_free(&reply);
}
