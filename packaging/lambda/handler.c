/* An AWS Lambda function in C. It stores each invocation's payload as an OrderPlaced event in
 * TALLY_STORE, and answers with its position. Put your own work in `handle`; the rest speaks
 * Lambda's runtime API. */
#include <curl/curl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tally/tally.h>
#include <time.h>

#define TEXT_BYTES 256
#define MARGIN_MS 200 /* to report a failure before Lambda ends the function */

struct invocation {
    char id[TEXT_BYTES];
    int64_t deadline_ms; /* since 1970 */
    char *payload;
    size_t payload_size;
};

/* Lambda repeats a failed asynchronous invocation under the same id, so with that as the key the
 * event is stored once. */
static tally_status handle(tally_store *store, const struct invocation *invocation,
                           char answer[TEXT_BYTES], tally_call *call)
{
    tally_event event = {
        .type = "OrderPlaced", .data = invocation->payload, .data_size = invocation->payload_size};
    tally_command command = {&event, 1};
    tally_receipt receipt = {0};
    tally_status status = tally_append(
        store, &command, 1, &TALLY_APPEND_OPTIONS(.key = invocation->id), &receipt, call);
    snprintf(answer, TEXT_BYTES, "{\"position\":%" PRIu64 "}", receipt.last);
    return status;
}

/* A POST of `body`, or a GET if that is NULL. */
static bool ask_runtime(CURL *curl, const char *path, const char *body, FILE *reply)
{
    char url[3 * TEXT_BYTES];
    snprintf(url, sizeof url, "http://%s/2018-06-01/runtime/%s", getenv("AWS_LAMBDA_RUNTIME_API"),
             path);
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    if (body != NULL) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    }
    CURLcode result = curl_easy_perform(curl);
    if (result != CURLE_OK) {
        fprintf(stderr, "%s: %s\n", url, curl_easy_strerror(result));
    }
    return result == CURLE_OK;
}

static bool post(CURL *curl, const char *path, const char *body)
{
    FILE *ignored = fopen("/dev/null", "w");
    if (ignored == NULL) {
        return false;
    }
    bool ok = ask_runtime(curl, path, body, ignored);
    fclose(ignored);
    return ok;
}

/* The caller gets the status, and the function's log gets the message. */
static bool post_failure(CURL *curl, const char *path, tally_status status, const tally_call *call)
{
    char body[TEXT_BYTES];
    snprintf(body, sizeof body, "{\"errorType\":\"%s\",\"errorMessage\":\"see the log\"}",
             tally_status_name(status));
    fprintf(stderr, "%s\n", call->message);
    return post(curl, path, body);
}

static const char *header(CURL *curl, const char *name)
{
    struct curl_header *found = NULL;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value
                                                                                  : "";
}

static bool await_invocation(CURL *curl, struct invocation *invocation)
{
    FILE *payload = open_memstream(&invocation->payload, &invocation->payload_size);
    if (payload == NULL) {
        return false;
    }
    bool ok = ask_runtime(curl, "invocation/next", NULL, payload);
    snprintf(invocation->id, TEXT_BYTES, "%s", header(curl, "Lambda-Runtime-Aws-Request-Id"));
    invocation->deadline_ms = strtoll(header(curl, "Lambda-Runtime-Deadline-Ms"), NULL, 10);
    return fclose(payload) == 0 && ok;
}

static bool is_out_of_time(void *invocation)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t now_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    return now_ms + MARGIN_MS >= ((struct invocation *)invocation)->deadline_ms;
}

static bool serve(CURL *curl, tally_store *store, struct invocation *invocation)
{
    char answer[TEXT_BYTES];
    tally_call call = TALLY_CALL(.cancelled = is_out_of_time, .context = invocation);
    tally_status status = handle(store, invocation, answer, &call);

    char path[2 * TEXT_BYTES];
    snprintf(path, sizeof path, "invocation/%s/%s", invocation->id,
             status == TALLY_OK ? "response" : "error");
    return status == TALLY_OK ? post(curl, path, answer) : post_failure(curl, path, status, &call);
}

/* The store is opened once, and serves every invocation. Lambda ends the process when it is done
 * with it, so any return is a failure. */
int main(void)
{
    CURL *curl = getenv("AWS_LAMBDA_RUNTIME_API") == NULL ? NULL : curl_easy_init();
    if (curl == NULL) {
        fprintf(stderr, "this program runs on AWS Lambda, which sets AWS_LAMBDA_RUNTIME_API\n");
        return EXIT_FAILURE;
    }
    tally_store *store = NULL;
    tally_call call = TALLY_CALL();
    tally_status status = tally_open(getenv("TALLY_STORE"), NULL, &store, &call);
    if (status != TALLY_OK) {
        post_failure(curl, "init/error", status, &call);
    }
    for (bool ok = status == TALLY_OK; ok;) {
        struct invocation invocation = {0};
        ok = await_invocation(curl, &invocation) && serve(curl, store, &invocation);
        free(invocation.payload);
    }
    tally_close(store);
    curl_easy_cleanup(curl);
    return EXIT_FAILURE;
}
