/* What happens around every operation, and the two operations on the table itself. */
#include "sim/model/request.h"

#define SIGNATURE_TOLERANCE_US (300 * SECOND_US)
#define MAX_REQUEST_BYTES (16 * MIB)

static const struct operation {
    const char *name;
    operation_fn *run;
    bool lists_capacity;
} operations[] = {
    {"GetItem", get_item},
    {"Query", query},
    {"UpdateItem", update_item},
    {"PutItem", put_item},
    {"DeleteItem", delete_item},
    {"Scan", scan},
    {"BatchGetItem", batch_get_item, true},
    {"BatchWriteItem", batch_write_item, true},
    {"TransactGetItems", transact_get_items, true},
    {"TransactWriteItems", transact_write_items, true},
    {"CreateTable", create_table},
    {"DescribeTable", describe_table},
};

static const char *text_of(struct request *request, const struct value *object, const char *name)
{
    return value_text(required_field(request, object, name, VALUE_S));
}

static struct key_attribute key_attribute_of(struct request *request, const struct value *element)
{
    const char *name = text_of(request, element, "AttributeName");
    const struct value *each = list_field(request, request->body, "AttributeDefinitions", 2)->first;
    for (; each != NULL; each = each->next) {
        if (strcmp(text_of(request, each, "AttributeName"), name) == 0) {
            size_t kind =
                choice_field(request, each, "AttributeType", (const char *[]){"S", "N", "B", NULL});
            return (struct key_attribute){arena_text(&request->world->arena, name, strlen(name)),
                                          (enum value_kind)kind};
        }
    }
    refuse_invalid(request, "the key %s is not defined", name);
}

static void reply_table(struct request *request, const char *member)
{
    const struct table *table = request->table;
    reply_member(request, member);
    buffer_printf(request->out,
                  "{\"TableName\":\"%s\",\"TableStatus\":\"ACTIVE\",\"KeySchema\":["
                  "{\"AttributeName\":\"%s\",\"KeyType\":\"HASH\"},"
                  "{\"AttributeName\":\"%s\",\"KeyType\":\"RANGE\"}],\"AttributeDefinitions\":["
                  "{\"AttributeName\":\"%s\",\"AttributeType\":\"%s\"},"
                  "{\"AttributeName\":\"%s\",\"AttributeType\":\"%s\"}]}",
                  table->name, table->partition.name, table->sort.name, table->partition.name,
                  value_kind_names[table->partition.kind], table->sort.name,
                  value_kind_names[table->sort.kind]);
}

void create_table(struct request *request)
{
    allow_fields(request, request->body,
                 "TableName KeySchema AttributeDefinitions BillingMode StreamSpecification ");
    if (request->table->name != NULL) {
        refuse(request, "ResourceInUseException", "Table already exists");
    }
    const char *name = text_of(request, request->body, "TableName");
    const struct value *schema = list_field(request, request->body, "KeySchema", 2);
    *request->table = (struct table){.name = arena_text(&request->world->arena, name, strlen(name)),
                                     .partition = key_attribute_of(request, schema->first),
                                     .sort = key_attribute_of(request, schema->first->next),
                                     .arena = &request->world->arena};
    reply_table(request, "TableDescription");
}

void describe_table(struct request *request)
{
    allow_fields(request, request->body, "TableName ");
    require_table_field(request, request->body);
    reply_table(request, "Table");
}

static const struct operation *operation_named(struct request *request, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        if (strcmp(name, operations[i].name) == 0) {
            return &operations[i];
        }
    }
    refuse_invalid(request, "the operation %s is not modelled", name);
}

static void reply_capacity(struct request *request, bool as_list)
{
    reply_member(request, "ConsumedCapacity");
    buffer_printf(request->out, "%s{\"TableName\":\"%s\",\"CapacityUnits\":%u.0}%s",
                  as_list ? "[" : "", request->table->name,
                  (unsigned)(request->read_units + request->write_units), as_list ? "]" : "");
}

static void serve(struct request *request, const char *name, int64_t signed_us)
{
    int64_t age_us = WORLD_EPOCH_US + request->world->now_us - signed_us;
    if (GREATER(age_us, -age_us) > SIGNATURE_TOLERANCE_US) {
        refuse(request, "InvalidSignatureException",
               age_us > 0 ? "Signature expired" : "Signature not yet current");
    }
    if (world_strikes(request->world, FAULT_THROTTLING)) {
        refuse_throttled(request);
    }
    request->body = json_to_value(request->scratch, request->text);
    if (request->body == NULL || request->text.size > MAX_REQUEST_BYTES) {
        refuse_invalid(request, "the body of %s is not JSON, or is too long", name);
    }
    const struct operation *operation = operation_named(request, name);
    bool wants_capacity = choice_field(request, request->body, "ReturnConsumedCapacity",
                                       (const char *[]){"NONE", "TOTAL", NULL});
    operation->run(request);
    if (wants_capacity && request->answer->status == 200) {
        reply_capacity(request, operation->lists_capacity);
    }
}

static void serve_until_refused(struct request *request, const char *name, int64_t signed_us)
{
    if (setjmp(request->refusal) == 0) {
        serve(request, name, signed_us);
    }
}

void service_answer(struct service *service, const char *operation, struct slice body,
                    int64_t signed_us, struct answer *answer)
{
    struct world *world = service->world;
    struct request request = {service,
                              world,
                              &service->table,
                              &service->scratch,
                              body,
                              .answer = answer,
                              .out = &answer->body};
    answer->status = 200;
    answer->ready_us = world->now_us;
    buffer_put_byte(request.out, '{');

    /* A server error says nothing of whether the request took effect, or still will. */
    bool fails = world_strikes(world, FAULT_SERVER_ERROR);
    if (!fails || world_one_in(world, 2)) {
        serve_until_refused(&request, operation, signed_us);
    }
    if (fails) {
        reply_error(&request, "InternalServerError", "Internal server error");
        answer->ready_us = world->now_us;
    }
    buffer_put_byte(request.out, '}');
    service->billed.requests++;
    service->billed.read_units += request.read_units;
    service->billed.write_units += request.write_units;
    arena_clear(&service->scratch);
}

bool service_is_applying(const struct service *service)
{
    return service->unapplied_writes > 0;
}

void service_drop_table(struct service *service)
{
    buffer_free(&service->table.slots);
    service->table = (struct table){0};
}

void service_free(struct service *service)
{
    service_drop_table(service);
    arena_free(&service->scratch);
}
