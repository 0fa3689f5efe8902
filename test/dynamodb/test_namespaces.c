/* Several stores in one table. test/aws/test_namespaces.py holds their requests to the policy. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dynamodb/tap.h"
#include "engines/dynamodb/dynamodb.h"
#include "format/term.h"

static const char *url_of(const char *name)
{
    return text("%s&namespace=%s", store_url(), name);
}

static void append_to(tally_store *to, const char *event_words)
{
    OK(tally_append(to, COMMANDS(command(event_words, NULL)), NULL, &receipt, &call));
}

static void assert_not_opened(const char *url, bool initialize, tally_status status,
                              const char *words)
{
    tally_store *opened = NULL;
    FAILS(status, tally_open(url, &TALLY_OPEN_OPTIONS(.initialize = initialize), &opened, &call));
    assert_contains(call.message, words);
}

static uint64_t sound_events(tally_store *of)
{
    tally_check_report report;
    OK(tally_check(of, NULL, &report, &call));
    return report.events;
}

static const char *key_of(const char *partition, const char *sort)
{
    return text("'Key':{'PK':{'S':'%s'},'SK':{'S':'%s'}}", partition, sort);
}

static void set_in(const char *key, const char *attribute, const char *value)
{
    service_call(store_url(), "UpdateItem",
                 text("%s,'UpdateExpression':'SET %s = :v','ExpressionAttributeValues':{':v':%s}",
                      key, attribute, value));
}

CLAIM(namespaces_are_separate_stores)
{
    const char *const names[] = {"a", "a.b", "A", "_SEQ", "E0", repeated("n", 64)};
    append("Unnamed x");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        tally_store *tenant = open_store(url_of(names[i]));
        const char *words = text("T%zu x", i);
        OK(tally_append(tenant, COMMANDS(command(words, unless("x", 0))), NULL, &receipt, &call));
        int64_t value = 0;
        OK(tally_counter_next(tenant, "n", 1, &value, &call));
        assert_int_equal(value, 1);
        struct found found = read_from(tenant, query("x"), NULL);
        assert_string_equal(found_words(found), words);
        assert_int_equal(found.head, 1);
        release(tenant);
    }
    assert_log("Unnamed x");
    assert_string_equal(counters_of(store), "");
    assert_int_equal(sound_events(store), 1);
    assert_int_equal(sound_events(open_as_it_is(url_of("a"))), 1);
}

CLAIM(namespace_with_a_bad_name_is_refused)
{
    const char *const names[] = {"a/b",  "a%2Fb", "a*",     "a?",
                                 "a%22", "a b",   "%C3%A9", repeated("n", 65)};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_not_opened(url_of(names[i]), true, TALLY_INVALID, "1 to 64 letters");
    }
    assert_not_opened(url_of(""), true, TALLY_INVALID, "namespace is empty");
    assert_not_opened(url_of("a&namespace=b"), true, TALLY_INVALID, "more than one namespace");
}

CLAIM(namespace_that_is_mistyped_is_not_made)
{
    open_store(url_of("acme"));
    assert_not_opened(url_of("acne"), false, TALLY_NOT_READY,
                      "there is no namespace acne of table");
    assert_int_equal(count_items('a'), 2);
}

CLAIM(namespace_that_has_lost_its_sequence_item_is_not_begun_again)
{
    append_to(open_store(url_of("a")), "A");
    service_call(store_url(), "DeleteItem", key_of("a/_SEQ", "_SEQ"));
    assert_not_opened(url_of("a"), true, TALLY_NOT_READY, "lost its item a/_SEQ");
}

CLAIM(namespaces_let_the_unnamed_store_be_made_only_on_request)
{
    const char *url = text("%s", other_url());
    append_to(open_store(text("%s&namespace=a", url)), "A");
    assert_not_opened(url, false, TALLY_NOT_READY, "add namespace=NAME");
    tally_store *unnamed = open_store(url);
    assert_int_equal(sound_events(unnamed), 0);
    append_to(unnamed, "B");
    service_call(url, "DeleteItem", SEQUENCE_KEY);
    assert_not_opened(url, true, TALLY_NOT_READY, "lost its item _SEQ");
}

CLAIM(namespace_lookalikes_are_still_named_by_check)
{
    set_in(key_of("users/ada", "1"), "a", "{'N':'1'}");
    FAILS(TALLY_DAMAGED, tally_check(store, NULL, NULL, &call));
    assert_contains(call.message, "users/ada / 1 is not Tally's");
}

#define FIRST "00000000000000000001"

CLAIM(namespace_check_finds_its_own_damage_and_no_other)
{
    const struct {
        const char *partition, *sort, *attribute, *value, *says;
    } cases[] = {
        {"E0#0", FIRST, "d", "{'B':'AAAAAAAAAAAAAAAAAAAAAAAAAAAA'}", "checksum"},
        {"E0#0", FIRST, NULL, NULL, "disagree within positions 1 to 1"},
        {text("I0#%" PRIu64, term_of_tag("x")), FIRST, NULL, NULL, "disagree"},
        {"_SEQ", "_SEQ", "v", "{'N':'1'}", "tally recover"},
        {"C0#15", "n", "v", "{'S':'seven'}", "malformed"},
        {"N3#0", "n", "v", "{'S':'seven'}", "malformed"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *url = url_of(text("t%zu", i));
        tally_store *tenant = open_store(url);
        append_to(tenant, "A x");
        append_to(tenant, "A y");
        assert_int_equal(sound_events(tenant), 2);
        release(tenant);
        const char *key = key_of(text("t%zu/%s", i, cases[i].partition), cases[i].sort);
        if (cases[i].attribute == NULL) {
            service_call(store_url(), "DeleteItem", key);
        } else {
            set_in(key, cases[i].attribute, cases[i].value);
        }
        tenant = open_as_it_is(url);
        FAILS(TALLY_DAMAGED, tally_check(tenant, NULL, NULL, &call));
        assert_contains(call.message, cases[i].says);
        release(tenant);
    }
    assert_int_equal(sound_events(store), 0);
}

static struct aws *aws_of(tally_store *of)
{
    return dynamodb_of(of->engine)->client.aws;
}

CLAIM(namespace_more_costs_one_request_and_outlives_the_first)
{
    release(open_store(url_of("b")));
    tally_store *first = open_store(url_of("a"));
    tally_store *second = NULL;
    tally_call opening = TALLY_CALL();
    assert_ok(tally_open(url_of("b"), NULL, &second, &opening), opening);
    assert_int_equal(opening.cost.requests, 1);
    assert_ptr_equal(aws_of(first), aws_of(second));
    release(first);
    append_to(second, "A");
    tally_close(second);
}

/* It sends nothing. */
static bool shares(const struct aws *first, const char *region, const char *endpoint)
{
    struct call own;
    call_init(&own, &host_system, 0);
    struct aws *aws = NULL;
    struct aws_options options = {"dynamodb", region, endpoint, .shared = true};
    bool same = aws_open(&options, &aws, &own) == TALLY_OK && aws == first;
    aws_close(aws);
    return same;
}

static bool shares_as_is(const struct aws *first)
{
    return shares(first, aws_region(first), aws_endpoint(first));
}

CLAIM(namespaces_share_nothing_across_identities_endpoints_or_forks)
{
    const struct aws *first = aws_of(open_store(url_of("a")));
    assert_true(shares_as_is(first));
    assert_false(shares(first, "eu-south-2", aws_endpoint(first)));
    assert_false(shares(first, aws_region(first), text("%sother", aws_endpoint(first))));

    setenv("AWS_ROLE_SESSION_NAME", "another", true);
    bool shared = shares_as_is(first);
    unsetenv("AWS_ROLE_SESSION_NAME");
    assert_false(shared);

    pid_t child = fork();
    if (child == 0) {
        _exit(shares_as_is(first));
    }
    int outcome = -1;
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_int_equal(outcome, 0);
    assert_true(shares_as_is(first));
}

CLAIM(namespaces_do_not_share_credentials_that_were_loaded_under_other_settings)
{
    tally_store *tenant = open_store(url_of("a"));
    aws_reload_credentials(aws_of(tenant), 1);
    setenv("AWS_ROLE_SESSION_NAME", "another", true);
    append_to(tenant, "A");
    unsetenv("AWS_ROLE_SESSION_NAME");
    assert_false(shares_as_is(aws_of(tenant)));
}

CLAIM(namespaces_do_not_share_across_a_change_of_the_credentials_file)
{
    char path[] = "/tmp/tally-credentials-XXXXXX";
    int file = mkstemp(path);
    const char *before = getenv("AWS_SHARED_CREDENTIALS_FILE");
    before = text("%s", before != NULL ? before : "");
    setenv("AWS_SHARED_CREDENTIALS_FILE", path, true);
    const struct aws *first = aws_of(open_store(url_of("a")));
    bool shared_before = shares_as_is(first);
    dprintf(file, "[default]\naws_access_key_id = another\n");
    bool shared_after = shares_as_is(first);
    setenv("AWS_SHARED_CREDENTIALS_FILE", before, true);
    close(file);
    unlink(path);
    assert_true(shared_before);
    assert_false(shared_after);
}

struct churn {
    const struct aws *first;
    atomic_bool over;
    atomic_int unshared;
};

static void *open_and_close(void *context)
{
    struct churn *churn = context;
    while (!atomic_load(&churn->over)) {
        atomic_fetch_add(&churn->unshared, !shares_as_is(churn->first));
    }
    return NULL;
}

CLAIM(namespaces_open_in_a_child_that_was_forked_while_others_opened_and_closed)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip(); /* a child can inherit the sanitizer's own allocator locked */
#endif
    struct churn churn = {.first = aws_of(open_store(url_of("a")))};
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, open_and_close, &churn), 0);
    }
    int outcome = 0;
    for (int round = 0; round < 300 && outcome == 0; round++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(20);
            _exit(shares_as_is(churn.first));
        }
        outcome = -1;
        waitpid(child, &outcome, 0);
    }
    atomic_store(&churn.over, true);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
    }
    assert_int_equal(outcome, 0);
    assert_int_equal(atomic_load(&churn.unshared), 0);
}
