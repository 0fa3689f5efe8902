#include "engines/dynamodb/client/reply.h"

static bool build_tree(struct reply *reply, struct slice body)
{
    const struct node *root = NULL;
    tally_status status = node_parse(body, "B", &reply->arena, &root);
    reply->root = root != NULL && root->kind == NODE_OBJECT ? root : NULL;
    return status != TALLY_NO_MEMORY;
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

bool ddb_reply_met_transaction(const struct reply *reply)
{
    const struct node *reason = node_first(node_get(reply->root, "CancellationReasons"));
    for (; reason != NULL; reason = reason->next) {
        if (strcmp(node_text(node_get(reason, "Code")), "TransactionConflict") == 0) {
            return true;
        }
    }
    return false;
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
