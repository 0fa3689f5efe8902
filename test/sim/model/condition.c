/* Conditions and key conditions. An operand that the item lacks is NULL. */
#include "sim/model/expression.h"

static const struct value *read_attribute(struct expressions *expressions, const struct value *item)
{
    struct path path = read_path(expressions);
    return path_follow(&path, path.count, item);
}

static const struct value *read_operand(struct expressions *expressions, const struct value *item)
{
    if (!read_function(expressions, "size")) {
        return read_is_at(expressions, ':') ? read_value(expressions)
                                            : read_attribute(expressions, item);
    }
    const struct value *sized = read_attribute(expressions, item);
    read_expected(expressions, ")");
    if (sized == NULL || sized->kind == VALUE_N || sized->kind == VALUE_BOOL ||
        sized->kind == VALUE_NULL) {
        return NULL;
    }
    struct value *size = value_new(expressions->request->scratch, VALUE_N);
    size->number = sized->bytes.size + value_count(sized);
    return size;
}

static bool are_ordered(const struct value *a, const struct value *b, bool or_equal)
{
    return a != NULL && b != NULL && a->kind == b->kind && a->kind <= VALUE_B &&
           value_compare(a, b) < (or_equal ? 1 : 0);
}

static void require_order(struct expressions *expressions, const struct value *low,
                          const struct value *high)
{
    if (are_ordered(high, low, false)) {
        refuse_invalid(expressions->request, "the bounds of BETWEEN are the wrong way round");
    }
}

static bool read_between(struct expressions *expressions, const struct value *operand)
{
    const struct value *low = read_value(expressions);
    read_expected(expressions, "AND");
    const struct value *high = read_value(expressions);
    require_order(expressions, low, high);
    return are_ordered(low, operand, true) && are_ordered(operand, high, true);
}

static bool read_comparison(struct expressions *expressions, const struct value *item)
{
    const struct value *left = read_operand(expressions, item);
    if (read_operator(expressions, "BETWEEN")) {
        return read_between(expressions, left);
    }

    if (read_operator(expressions, "<>")) {
        return !value_equal(left, read_operand(expressions, item));
    }
    bool less = read_operator(expressions, "<");
    if (less || read_operator(expressions, ">")) {
        bool or_equal = read_token(expressions, "=");
        const struct value *right = read_operand(expressions, item);
        return are_ordered(less ? left : right, less ? right : left, or_equal);
    }
    read_expected(expressions, "=");
    expressions->operators++;
    return value_equal(left, read_operand(expressions, item));
}

static bool read_disjunction(struct expressions *expressions, const struct value *item);

/* The service refuses brackets that hold nothing but other brackets. */
static bool read_bracketed(struct expressions *expressions, const struct value *item)
{
    if (read_is_at(expressions, '(')) {
        const char *at = expressions->at + 1;
        for (int depth = 1; depth > 0 && *at != '\0'; at++) {
            depth += (*at == '(') - (*at == ')');
        }
        if (at[strspn(at, " ")] == ')') {
            refuse_invalid(expressions->request, "an expression has redundant parentheses");
        }
    }
    return read_disjunction(expressions, item);
}

static bool read_term(struct expressions *expressions, const struct value *item)
{
    bool holds = false;
    if (read_operator(expressions, "NOT")) {
        return !read_term(expressions, item);
    }
    if (read_token(expressions, "(")) {
        holds = read_bracketed(expressions, item);
    } else if (read_function(expressions, "attribute_exists")) {
        holds = read_attribute(expressions, item) != NULL;
    } else if (read_function(expressions, "attribute_not_exists")) {
        holds = read_attribute(expressions, item) == NULL;
    } else if (read_function(expressions, "begins_with")) {
        const struct value *subject = read_attribute(expressions, item);
        read_expected(expressions, ",");
        const struct value *prefix = read_value(expressions);
        holds = subject != NULL && value_begins_with(subject, prefix);
    } else {
        return read_comparison(expressions, item);
    }
    read_expected(expressions, ")");
    return holds;
}

static bool read_conjunction(struct expressions *expressions, const struct value *item)
{
    bool holds = read_term(expressions, item);
    while (read_operator(expressions, "AND")) {
        holds &= read_term(expressions, item);
    }
    return holds;
}

static bool read_disjunction(struct expressions *expressions, const struct value *item)
{
    bool holds = read_conjunction(expressions, item);
    while (read_operator(expressions, "OR")) {
        holds |= read_conjunction(expressions, item);
    }
    return holds;
}

bool condition_holds(struct expressions *expressions, const struct value *item)
{
    bool holds =
        !read_begin(expressions, "ConditionExpression") || read_disjunction(expressions, item);
    read_end(expressions);
    return holds;
}

static void read_key_name(struct expressions *expressions, const struct key_attribute *key)
{
    struct path path = read_path(expressions);
    if (path.count != 1 || strcmp(path.steps[0], key->name) != 0) {
        refuse_invalid(expressions->request, "the key condition lacks %s in its place", key->name);
    }
}

static const struct value *read_key_part(struct expressions *expressions, bool is_sort)
{
    const struct value *part = read_value(expressions);
    require_key_part(expressions->request, part, is_sort);
    return part;
}

static void read_sort_condition(struct expressions *expressions, struct key_range *range)
{
    bool is_prefix = read_function(expressions, "begins_with");
    read_key_name(expressions, &expressions->request->table->sort);
    if (is_prefix) {
        read_expected(expressions, ",");
        range->low = range->prefix = read_key_part(expressions, true);
        read_expected(expressions, ")");
    } else if (read_token(expressions, "BETWEEN")) {
        range->low = read_key_part(expressions, true);
        read_expected(expressions, "AND");
        range->high = read_key_part(expressions, true);
        require_order(expressions, range->low, range->high);
    } else if (read_token(expressions, "=")) {
        range->low = range->high = read_key_part(expressions, true);
    } else {
        bool less = read_token(expressions, "<");
        if (!less) {
            read_expected(expressions, ">");
        }
        range->excludes_bound = !read_token(expressions, "=");
        *(less ? &range->high : &range->low) = read_key_part(expressions, true);
    }
}

struct key_range key_range_of(struct expressions *expressions)
{
    read_begin(expressions, "KeyConditionExpression");
    read_key_name(expressions, &expressions->request->table->partition);
    read_expected(expressions, "=");
    struct key_range range = {read_key_part(expressions, false)};
    if (read_token(expressions, "AND")) {
        read_sort_condition(expressions, &range);
    }
    read_end(expressions);
    return range;
}

int key_range_locate(const struct key_range *range, const struct value *sort)
{
    if (are_ordered(sort, range->low, range->excludes_bound)) {
        return -1;
    }
    return are_ordered(range->high, sort, range->excludes_bound) ||
           (range->prefix != NULL && !value_begins_with(sort, range->prefix));
}
