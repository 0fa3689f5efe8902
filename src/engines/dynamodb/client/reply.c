#include "engines/dynamodb/client/reply.h"

#include "base/base64.h"
#include "base/syntax.h"

/* An item nests 32 deep at most, and takes two levels of JSON for each. */
#define MAX_DEPTH 72

struct builder {
    struct arena *arena;
    const struct node **tails[MAX_DEPTH + 1]; /* where the next node of each open level goes */
    size_t depth;
    const char *name;
    struct buffer decoded;
    bool out_of_memory;
};

static struct node *add_node(struct builder *builder, enum node_kind kind, struct slice value)
{
    struct node *node = arena_array(builder->arena, 1, sizeof *node);
    const char *copy = value.size == 0 ? "" : arena_text(builder->arena, value.bytes, value.size);
    if (node == NULL || copy == NULL) {
        builder->out_of_memory = true;
        return NULL;
    }
    *node = (struct node){
        .kind = kind, .name = builder->name, .value = {(const uint8_t *)copy, value.size}};
    *builder->tails[builder->depth] = node;
    builder->tails[builder->depth] = &node->next;
    builder->name = "";
    return node;
}

static int on_null(void *builder)
{
    return add_node(builder, NODE_OTHER, (struct slice){0}) != NULL;
}

static int on_boolean(void *builder, int value)
{
    return on_null(builder);
}

static int on_number(void *builder, const char *text, size_t size)
{
    return add_node(builder, NODE_NUMBER, (struct slice){(const uint8_t *)text, size}) != NULL;
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
    struct builder *builder = context;
    if (strcmp(builder->name, "B") != 0) {
        return add_node(builder, NODE_TEXT, (struct slice){text, size}) != NULL;
    }
    buffer_clear(&builder->decoded);
    bool valid = base64_decode(&builder->decoded, (struct slice){text, size});
    builder->out_of_memory = builder->decoded.failed;
    return valid && !builder->out_of_memory &&
           add_node(builder, NODE_BYTES, buffer_slice(&builder->decoded)) != NULL;
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    struct builder *builder = context;
    builder->name = arena_text(builder->arena, text, size);
    builder->out_of_memory = builder->name == NULL;
    return !builder->out_of_memory;
}

static int open_level(struct builder *builder, enum node_kind kind)
{
    struct node *node =
        builder->depth < MAX_DEPTH ? add_node(builder, kind, (struct slice){0}) : NULL;
    if (node != NULL) {
        builder->tails[++builder->depth] = &node->first;
    }
    return node != NULL;
}

static int on_object(void *builder)
{
    return open_level(builder, NODE_OBJECT);
}

static int on_array(void *builder)
{
    return open_level(builder, NODE_ARRAY);
}

static int on_end(void *context)
{
    struct builder *builder = context;
    builder->depth--;
    return true;
}

static bool build_tree(struct reply *reply, struct slice body)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_end,
        .yajl_start_array = on_array,
        .yajl_end_array = on_end,
    };
    const struct node *root = NULL;
    struct builder builder = {.arena = &reply->arena, .tails = {&root}, .name = ""};
    struct syntax syntax = {.callbacks = &callbacks, .context = &builder};
    tally_status status = syntax_feed(&syntax, body, true);
    reply->root = status == TALLY_OK && root != NULL && root->kind == NODE_OBJECT ? root : NULL;
    syntax_free(&syntax);
    buffer_free(&builder.decoded);
    return !builder.out_of_memory && status != TALLY_NO_MEMORY;
}

/* The names of exceptions, and the codes of cancelled transactions. */
static const struct {
    const char *name;
    enum reply_kind kind;
} errors[] = {
    {"ConditionalCheckFailedException", REPLY_REFUSED},
    {"ConditionalCheckFailed", REPLY_REFUSED},
    {"ProvisionedThroughputExceededException", REPLY_TRANSIENT},
    {"ProvisionedThroughputExceeded", REPLY_TRANSIENT},
    {"ThrottlingException", REPLY_TRANSIENT},
    {"ThrottlingError", REPLY_TRANSIENT},
    {"RequestLimitExceeded", REPLY_TRANSIENT},
    {"LimitExceededException", REPLY_TRANSIENT},
    {"TransactionConflictException", REPLY_TRANSIENT},
    {"TransactionConflict", REPLY_TRANSIENT},
    {"ReplicatedWriteConflictException", REPLY_TRANSIENT},
    {"TransactionInProgressException", REPLY_IN_DOUBT},
    {"UnrecognizedClientException", REPLY_STALE_CREDENTIALS},
    {"ExpiredTokenException", REPLY_STALE_CREDENTIALS},
    {"AccessDeniedException", REPLY_DENIED},
    {"ResourceNotFoundException", REPLY_NO_TABLE},
    {"ResourceInUseException", REPLY_TABLE_EXISTS},
    {"ValidationException", REPLY_MALFORMED},
    {"ValidationError", REPLY_MALFORMED},
};

static enum reply_kind kind_of_error(const char *error)
{
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        if (strcmp(error, errors[i].name) == 0) {
            return errors[i].kind;
        }
    }
    return REPLY_FAILED;
}

/* A final reason outranks a transient one, since trying again would not help. */
static void judge_cancellation(struct reply *reply)
{
    reply->kind = REPLY_TRANSIENT;
    const struct node *reason = node_first(node_get(reply->root, "CancellationReasons"));
    for (; reason != NULL && reply->kind == REPLY_TRANSIENT; reason = reason->next) {
        const char *code = node_text(node_get(reason, "Code"));
        if (code[0] != '\0' && strcmp(code, "None") != 0) {
            reply->error = code;
            reply->kind = kind_of_error(code);
        }
    }
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void judge_error(struct reply *reply, int http_status)
{
    if (http_status >= 500 || http_status == 408) {
        reply->kind = REPLY_IN_DOUBT;
    } else if (http_status == 429 || starts_with(reply->detail, "Signature expired") ||
               starts_with(reply->detail, "Signature not yet current")) {
        /* The reply's Date corrects the clock for the next signature. */
        reply->kind = REPLY_TRANSIENT;
    } else if (strcmp(reply->error, "TransactionCanceledException") == 0) {
        judge_cancellation(reply);
    } else {
        reply->kind = kind_of_error(reply->error);
    }
}

/* The type is "namespace#Name", perhaps with ":more" after it. */
static bool name_error(struct reply *reply)
{
    const char *type = node_text(node_get(reply->root, "__type"));
    char *name = arena_text(&reply->arena, type, strcspn(type, ":"));
    if (name == NULL) {
        return false;
    }
    const char *mark = strrchr(name, '#');
    const struct node *message = node_get(reply->root, "message");
    reply->error = mark == NULL ? name : mark + 1;
    reply->detail = node_text(message != NULL ? message : node_get(reply->root, "Message"));

    /* After a blank line, the refusal of a signature quotes the request, session token and all. */
    const char *quotation = strstr(reply->detail, "\n\n");
    if (quotation != NULL) {
        const char *start =
            arena_text(&reply->arena, reply->detail, (size_t)(quotation - reply->detail));
        reply->detail = start != NULL ? start : "";
        return start != NULL;
    }
    return true;
}

bool ddb_reply_parse(struct reply *reply, int http_status, struct slice body)
{
    ddb_reply_free(reply);
    *reply = (struct reply){.kind = REPLY_IN_DOUBT, .error = "", .detail = ""};
    if (!build_tree(reply, body)) {
        return false;
    }
    if (http_status != 200) {
        if (!name_error(reply)) {
            return false;
        }
        judge_error(reply, http_status);
    } else if (reply->root != NULL) {
        reply->kind = REPLY_DONE;
    } else {
        reply->detail = "the reply is not JSON";
    }
    return true;
}

void ddb_reply_free(struct reply *reply)
{
    arena_free(&reply->arena);
    *reply = (struct reply){0};
}
