#include "engines/dynamodb/client/reply.h"

#include "base/base64.h"
#include "base/syntax.h"

/* An item nests 32 deep at most, and takes two levels of JSON for each. */
#define MAX_DEPTH 72

struct tree {
    struct arena *arena;
    const struct node **tails[MAX_DEPTH + 1]; /* where the next node of each open level goes */
    size_t depth;
    const char *name;
    struct buffer decoded;
    bool out_of_memory;
};

static struct node *add_node(struct tree *tree, enum node_kind kind, struct slice value)
{
    struct node *node = arena_array(tree->arena, 1, sizeof *node);
    const char *copy = value.size == 0 ? "" : arena_text(tree->arena, value.bytes, value.size);
    if (node == NULL || copy == NULL) {
        tree->out_of_memory = true;
        return NULL;
    }
    *node = (struct node){.kind = kind,
                          .name = tree->name,
                          .value = {.bytes = (const uint8_t *)copy, .size = value.size}};
    *tree->tails[tree->depth] = node;
    tree->tails[tree->depth] = &node->next;
    tree->name = "";
    return node;
}

static int on_null(void *tree)
{
    return add_node(tree, NODE_OTHER, (struct slice){0}) != NULL;
}

static int on_boolean(void *tree, int value)
{
    return on_null(tree);
}

static int on_number(void *tree, const char *text, size_t size)
{
    return add_node(tree, NODE_NUMBER,
                    (struct slice){.bytes = (const uint8_t *)text, .size = size}) != NULL;
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
    struct tree *tree = context;
    if (strcmp(tree->name, "B") != 0) {
        return add_node(tree, NODE_TEXT, (struct slice){.bytes = text, .size = size}) != NULL;
    }
    buffer_clear(&tree->decoded);
    bool valid = base64_decode(&tree->decoded, (struct slice){.bytes = text, .size = size});
    tree->out_of_memory = tree->decoded.failed;
    return valid && !tree->out_of_memory &&
           add_node(tree, NODE_BYTES, buffer_slice(&tree->decoded)) != NULL;
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    struct tree *tree = context;
    tree->name = arena_text(tree->arena, text, size);
    tree->out_of_memory = tree->name == NULL;
    return !tree->out_of_memory;
}

static int open_level(struct tree *tree, enum node_kind kind)
{
    struct node *node = tree->depth < MAX_DEPTH ? add_node(tree, kind, (struct slice){0}) : NULL;
    if (node != NULL) {
        tree->tails[++tree->depth] = &node->first;
    }
    return node != NULL;
}

static int on_object(void *tree)
{
    return open_level(tree, NODE_OBJECT);
}

static int on_array(void *tree)
{
    return open_level(tree, NODE_ARRAY);
}

static int on_end(void *context)
{
    struct tree *tree = context;
    tree->depth--;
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
    struct tree tree = {.arena = &reply->arena, .tails = {&root}, .name = ""};
    struct syntax syntax = {.callbacks = &callbacks, .context = &tree};
    tally_status status = syntax_feed(&syntax, body, true);
    reply->root = status == TALLY_OK && root != NULL && root->kind == NODE_OBJECT ? root : NULL;
    syntax_free(&syntax);
    buffer_free(&tree.decoded);
    return !tree.out_of_memory && status != TALLY_NO_MEMORY;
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

/* A final reason wins over a transient one, since trying again would not help. */
static void classify_cancellation(struct reply *reply)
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

static void classify_error(struct reply *reply, int http_status)
{
    if (http_status >= 500 || http_status == 408) {
        reply->kind = REPLY_IN_DOUBT;
    } else if (http_status == 429 || starts_with(reply->detail, "Signature expired") ||
               starts_with(reply->detail, "Signature not yet current")) {
        /* The reply's Date corrects the clock for the next signature. */
        reply->kind = REPLY_TRANSIENT;
    } else if (strcmp(reply->error, "TransactionCanceledException") == 0) {
        classify_cancellation(reply);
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
    const char *hash = strrchr(name, '#');
    const struct node *message = node_get(reply->root, "message");
    reply->error = hash == NULL ? name : hash + 1;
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
        classify_error(reply, http_status);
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
