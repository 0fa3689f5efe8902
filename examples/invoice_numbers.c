/* Invoice numbers without gaps.
 *
 * A counter leaves a gap if the program dies between taking a number and using it. Here the number
 * is part of the event that uses it: one more than the latest invoice's, on condition that this is
 * still the latest. */
#include "example.h"

#define INVOICES 12

struct invoice {
    tally_store *store;
    char order[TAG_BYTES];
    long latest; /* folded from the log */
};

static void start_at_zero(void *latest)
{
    *(long *)latest = 0;
}

static tally_status take_number(void *latest, const tally_event *event)
{
    *(long *)latest = number_in(event);
    return TALLY_OK;
}

static tally_status decide(void *context, tally_proposal *proposal)
{
    const struct invoice *invoice = context;
    char number[24];
    int size = snprintf(number, sizeof number, "%ld", invoice->latest + 1);
    return tally_proposal_add(proposal, &(tally_event){.type = "InvoiceIssued",
                                                       .tags = (const char *[]){invoice->order},
                                                       .tag_count = 1,
                                                       .data = number,
                                                       .data_size = (size_t)size});
}

static void *issue(void *argument)
{
    struct invoice *invoice = argument;
    tally_query_item issued = {.types = (const char *[]){"InvoiceIssued"}, .type_count = 1};
    tally_projection latest = {{&issued, 1}, &invoice->latest, start_at_zero, take_number};

    /* With `latest_only` the millionth invoice costs no more than the first. */
    tally_decision decision =
        TALLY_DECISION(.projections = &latest, .projection_count = 1, .decide = decide,
                       .context = invoice, .latest_only = true);
    tally_call call = TALLY_CALL();
    check(tally_decide(invoice->store, &decision, NULL, &call), &call);
    printf("%s: invoice %ld\n", invoice->order, invoice->latest + 1);
    return NULL;
}

int main(int argc, char **argv)
{
    tally_store *store = open_argument(argc, argv);
    struct invoice invoices[INVOICES];
    for (int i = 0; i < INVOICES; i++) {
        invoices[i] = (struct invoice){.store = store};
        snprintf(invoices[i].order, TAG_BYTES, "order=o%d", i + 1);
    }
    in_parallel(issue, invoices, INVOICES, sizeof invoices[0]);
    tally_close(store);
    return 0;
}
