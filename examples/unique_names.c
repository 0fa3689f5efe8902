/* Unique user names, without a table of them: a name is free unless the latest event that carries
 * its tag is a claim. */
#include <ctype.h>

#include "example.h"

struct change {
    tally_store *store;
    const char *type; /* NameClaimed or NameReleased */
    const char *account;
    const char *name;

    char account_tag[TAG_BYTES];
    char name_tag[TAG_BYTES];
    char holder[TAG_BYTES]; /* folded from the log: an account's tag, or "" */
};

static bool is_claim(const char *type)
{
    return strcmp(type, "NameClaimed") == 0;
}

static void clear_holder(void *holder)
{
    *(char *)holder = '\0';
}

static tally_status follow_holder(void *holder, const tally_event *event)
{
    snprintf(holder, TAG_BYTES, "%s", is_claim(event->type) ? event->tags[1] : "");
    return TALLY_OK;
}

/* Only a free name can be claimed, and only its holder can release it. */
static tally_status decide(void *context, tally_proposal *proposal)
{
    const struct change *change = context;
    if (strcmp(change->holder, is_claim(change->type) ? "" : change->account_tag) != 0) {
        return TALLY_DECLINED;
    }
    const char *tags[] = {change->name_tag, change->account_tag};
    return tally_proposal_add(proposal,
                              &(tally_event){.type = change->type, .tags = tags, .tag_count = 2});
}

static void *apply(void *argument)
{
    struct change *change = argument;
    snprintf(change->account_tag, TAG_BYTES, "account=%s", change->account);

    /* Tags are compared byte for byte, so names that should be the same must be made the same. */
    snprintf(change->name_tag, TAG_BYTES, "name=%s", change->name);
    for (char *at = change->name_tag; *at != '\0'; at++) {
        *at = (char)tolower((unsigned char)*at);
    }

    const char *types[] = {"NameClaimed", "NameReleased"};
    tally_query_item item = {types, 2, (const char *[]){change->name_tag}, 1};
    tally_projection holder = {{&item, 1}, change->holder, clear_holder, follow_holder};
    tally_decision decision =
        TALLY_DECISION(.projections = &holder, .projection_count = 1, .decide = decide,
                       .context = change, .latest_only = true);
    tally_call call = TALLY_CALL();
    tally_status status = tally_decide(change->store, &decision, NULL, &call);
    if (status != TALLY_DECLINED) {
        check(status, &call);
    }
    printf("%s %s %s: %s\n", change->account, is_claim(change->type) ? "claims" : "releases",
           change->name, status == TALLY_OK ? "done" : "refused");
    return NULL;
}

int main(int argc, char **argv)
{
    tally_store *store = open_argument(argc, argv);
    struct change rivals[] = {
        {store, "NameClaimed", "a1", "comet"},
        {store, "NameClaimed", "a2", "Comet"},
        {store, "NameClaimed", "a3", "COMET"},
        {store, "NameClaimed", "a4", "nebula"},
    };
    in_parallel(apply, rivals, COUNT_OF(rivals), sizeof rivals[0]);

    apply(&(struct change){store, "NameClaimed", "a5", "nebula"});
    apply(&(struct change){store, "NameReleased", "a5", "nebula"});
    apply(&(struct change){store, "NameReleased", "a4", "nebula"});
    apply(&(struct change){store, "NameClaimed", "a5", "nebula"});
    tally_close(store);
    return 0;
}
