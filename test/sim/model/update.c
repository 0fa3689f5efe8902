/* Update expressions. Every operand is taken from the item as it was before the update. */
#include "sim/model/expression.h"

struct update {
    struct expressions *expressions;
    struct arena *arena;
    const struct value *before;
    struct value *after;
    const char *unfit;
};

/* Gives NULL, which stands for an operand that could not be worked out. */
static struct value *unfit(struct update *update, const char *why)
{
    update->unfit = why;
    return NULL;
}

static const struct value *read_operand(struct update *update)
{
    struct expressions *expressions = update->expressions;
    if (read_is_at(expressions, ':')) {
        return read_value(expressions);
    }
    bool has_default = read_function(expressions, "if_not_exists");
    struct path path = read_path(expressions);
    const struct value *operand = path_follow(&path, path.count, update->before);
    if (has_default) {
        read_expected(expressions, ",");
        const struct value *fallback = read_operand(update);
        read_expected(expressions, ")");
        return operand != NULL ? operand : fallback;
    }
    return operand;
}

static struct value *sum_of(struct update *update, const struct value *a, const struct value *b,
                            int sign)
{
    if (a == NULL || b == NULL || a->kind != VALUE_N || b->kind != VALUE_N) {
        return unfit(update, "an operand is missing, or is no number");
    }
    struct value *sum = value_new(update->arena, VALUE_N);
    bool overflows = __builtin_add_overflow(a->number, sign * b->number, &sum->number);
    return !overflows && number_fits(sum->number) ? sum
                                                  : unfit(update, "a sum has too many digits");
}

static struct value *read_assigned(struct update *update, const struct value *old)
{
    read_expected(update->expressions, "=");
    const struct value *left = read_operand(update);
    bool adds = read_operator(update->expressions, "+");
    if (adds || read_operator(update->expressions, "-")) {
        return sum_of(update, left, read_operand(update), adds ? 1 : -1);
    }
    return left == NULL ? unfit(update, "an operand is missing") : value_copy(update->arena, left);
}

static struct value *read_removed(struct update *update, const struct value *old)
{
    return NULL;
}

static struct value *read_added(struct update *update, const struct value *old)
{
    static const struct value zero = {VALUE_N};
    return sum_of(update, old == NULL ? &zero : old, read_value(update->expressions), 1);
}

static const struct clause {
    const char *keyword;

    /* Reads what follows the path, and gives its new value or NULL. */
    struct value *(*read)(struct update *update, const struct value *old);
} clauses[] = {{"SET", read_assigned}, {"REMOVE", read_removed}, {"ADD", read_added}};

static void read_action(struct update *update, const struct clause *clause, const struct path *path)
{
    struct request *request = update->expressions->request;
    if (strcmp(path->steps[0], request->table->partition.name) == 0 ||
        strcmp(path->steps[0], request->table->sort.name) == 0) {
        refuse_invalid(request, "an update changes the key");
    }
    struct value *value = clause->read(update, path_follow(path, path->count, update->before));
    struct value *parent = path_follow(path, path->count - 1, update->after);
    const char *name = path->steps[path->count - 1];
    if (parent == NULL || parent->kind != VALUE_M) {
        unfit(update, "a path to update leads through no map");
    } else if (value == NULL) {
        value_remove(parent, value_member(parent, name));
    } else {
        value_set_member(parent, name, value);
    }
}

/* Each keyword may come once. */
static const struct clause *read_keyword(struct expressions *expressions, bool *seen)
{
    for (size_t i = 0; i < COUNT_OF(clauses); i++) {
        if (!seen[i] && read_token(expressions, clauses[i].keyword)) {
            seen[i] = true;
            return &clauses[i];
        }
    }
    return NULL;
}

void update_apply(struct expressions *expressions, struct write *write)
{
    struct request *request = expressions->request;
    struct update update = {expressions, request->scratch, write->before};
    if (update.before == NULL) {
        update.before = key_to_item(request, write->slot->key);
    }
    update.after = value_copy(update.arena, update.before);

    read_begin(expressions, "UpdateExpression");
    struct path *paths = read_path_room(expressions);
    size_t count = 0;
    bool seen[COUNT_OF(clauses)] = {false};
    for (const struct clause *clause; (clause = read_keyword(expressions, seen)) != NULL;) {
        do {
            read_new_path(expressions, paths, count);
            read_action(&update, clause, &paths[count++]);
        } while (read_token(expressions, ","));
    }
    read_end(expressions);
    if (count == 0) {
        refuse_invalid(request, "UpdateExpression is missing or empty");
    }
    write->after = update.after;
    write->unfit = item_size(update.after) > MAX_ITEM_BYTES ? "the item is too big" : update.unfit;
}
