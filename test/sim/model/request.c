/* The fields of a request, and the members and errors of its answer. */
#include "sim/model/request.h"

#include <stdarg.h>

#define MAX_PARTITION_KEY_BYTES 2048
#define MAX_SORT_KEY_BYTES 1024

void reply_member(struct request *request, const char *name)
{
    struct buffer *out = request->out;
    buffer_put_text(out, out->bytes[out->size - 1] == '{' ? "\"" : ",\"");
    buffer_put_text(out, name);
    buffer_put_text(out, "\":");
}

void reply_item(struct request *request, const char *name, const struct value *item)
{
    if (item != NULL) {
        reply_member(request, name);
        item_to_wire(request->out, item);
    }
}

/* The service spells the name of the message both ways. */
void reply_error(struct request *request, const char *exception, const char *message)
{
    request->answer->status = strcmp(exception, "InternalServerError") == 0 ? 500 : 400;
    buffer_clear(request->out);
    buffer_printf(request->out, "{\"__type\":\"com.amazonaws.dynamodb.v20120810#%s\",\"%s\":\"%s\"",
                  exception, strncmp(exception, "Transaction", 11) == 0 ? "Message" : "message",
                  message);
}

void refuse(struct request *request, const char *exception, const char *message)
{
    reply_error(request, exception, message);
    longjmp(request->refusal, 1);
}

void refuse_throttled(struct request *request)
{
    static const char *const exceptions[] = {"ProvisionedThroughputExceededException",
                                             "ThrottlingException", "RequestLimitExceeded"};
    refuse(request, exceptions[world_below(request->world, COUNT_OF(exceptions))],
           "Throughput exceeds the current capacity");
}

void refuse_invalid(struct request *request, const char *format, ...)
{
    char message[SERVICE_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (request->service->first_mistake[0] == '\0') {
        memcpy(request->service->first_mistake, message, sizeof message);
    }
    refuse(request, "ValidationException", message);
}

static bool is_listed(const char *name, const char *names)
{
    size_t size = strlen(name);
    for (; *names != '\0'; names = strchr(names, ' ') + 1) {
        if (strncmp(names, name, size) == 0 && names[size] == ' ') {
            return true;
        }
    }
    return false;
}

void allow_fields(struct request *request, const struct value *object, const char *names)
{
    if (object->kind != VALUE_M) {
        refuse_invalid(request, "an object was expected");
    }
    for (const struct value *field = object->first; field != NULL; field = field->next) {
        bool is_common =
            object == request->body && is_listed(field->name, "ReturnConsumedCapacity ");
        if (!is_listed(field->name, names) && !is_common) {
            refuse_invalid(request, "the field %s is not modelled here", field->name);
        }
    }
}

const struct value *optional_field(struct request *request, const struct value *object,
                                   const char *name, enum value_kind kind)
{
    const struct value *field = value_member(object, name);
    if (field != NULL && field->kind != kind) {
        refuse_invalid(request, "%s has the wrong type", name);
    }
    return field;
}

const struct value *required_field(struct request *request, const struct value *object,
                                   const char *name, enum value_kind kind)
{
    const struct value *field = optional_field(request, object, name, kind);
    if (field == NULL) {
        refuse_invalid(request, "%s is missing", name);
    }
    return field;
}

size_t choice_field(struct request *request, const struct value *object, const char *name,
                    const char *const *choices)
{
    const struct value *field = optional_field(request, object, name, VALUE_S);
    for (size_t i = 0; choices[i] != NULL; i++) {
        if (field == NULL || strcmp(value_text(field), choices[i]) == 0) {
            return i;
        }
    }
    refuse_invalid(request, "%s has a value that is not modelled here", name);
}

const struct value *list_field(struct request *request, const struct value *object,
                               const char *name, size_t most)
{
    const struct value *list = required_field(request, object, name, VALUE_L);
    if (list->first == NULL || value_count(list) > most) {
        refuse_invalid(request, "%s must have 1 to %zu elements", name, most);
    }
    return list;
}

struct value *item_field(struct request *request, const struct value *object, const char *name)
{
    struct value *item =
        item_from_wire(request->scratch, required_field(request, object, name, VALUE_M));
    if (item == NULL) {
        refuse_invalid(request, "%s holds a malformed value", name);
    }
    return item;
}

void require_table(struct request *request, const char *name)
{
    if (request->table->name == NULL || strcmp(name, request->table->name) != 0) {
        refuse(request, "ResourceNotFoundException", "Requested resource not found");
    }
}

void require_table_field(struct request *request, const struct value *object)
{
    require_table(request, value_text(required_field(request, object, "TableName", VALUE_S)));
}

const struct value *batch_field(struct request *request)
{
    allow_fields(request, request->body, "RequestItems ");
    const struct value *tables = required_field(request, request->body, "RequestItems", VALUE_M);
    if (value_count(tables) != 1) {
        refuse_invalid(request, "RequestItems must name one table");
    }
    require_table(request, tables->first->name);
    return tables->first;
}

void require_key_part(struct request *request, const struct value *part, bool is_sort)
{
    const struct key_attribute *wanted =
        is_sort ? &request->table->sort : &request->table->partition;
    if (part == NULL || part->kind != wanted->kind) {
        refuse_invalid(request, "the key %s is missing or has the wrong type", wanted->name);
    }
    size_t most = is_sort ? MAX_SORT_KEY_BYTES : MAX_PARTITION_KEY_BYTES;
    if (part->kind != VALUE_N && (part->bytes.size == 0 || part->bytes.size > most)) {
        refuse_invalid(request, "the key %s must have 1 to %zu bytes", wanted->name, most);
    }
}

struct key key_of_item(struct request *request, const struct value *item)
{
    struct key key = {value_member(item, request->table->partition.name),
                      value_member(item, request->table->sort.name)};
    require_key_part(request, key.partition, false);
    require_key_part(request, key.sort, true);
    return key;
}

struct key key_from_wire(struct request *request, const struct value *wire)
{
    const struct value *item = item_from_wire(request->scratch, wire);
    if (item == NULL || value_count(item) != 2) {
        refuse_invalid(request, "the key does not match the schema");
    }
    return key_of_item(request, item);
}

struct value *key_to_item(struct request *request, struct key key)
{
    struct value *item = value_new(request->scratch, VALUE_M);
    value_set_member(item, request->table->sort.name, value_copy(request->scratch, key.sort));
    value_set_member(item, request->table->partition.name,
                     value_copy(request->scratch, key.partition));
    return item;
}

void require_new_key(struct request *request, const struct key *keys, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (key_compare(keys[i], keys[index]) == 0) {
            refuse_invalid(request, "one request names an item twice");
        }
    }
}
