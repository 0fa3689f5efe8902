/* Credentials that the platform serves: to a container (ECS, EKS Pod Identity), or to an EC2
 * instance. No request goes through a proxy, which would see the credentials. */
#include "aws/credentials/source.h"
#include "aws/endpoint.h"

#define CONTAINER_TIMEOUT_US (2 * SECOND_US)
#define INSTANCE_TIMEOUT_US SECOND_US
#define ATTEMPTS 3
#define ROLES_PATH "latest/meta-data/iam/security-credentials/"
#define ROLE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+=,.@_-"

static const char *const names[PART_COUNT] = {"AccessKeyId", "SecretAccessKey", "Token",
                                              "Expiration"};

/* Any status but 200 is a failure. A NULL URL is one that memory did not suffice for. */
static tally_status fetch(struct search *search, struct http_request request, int attempts,
                          struct source_reply *reply)
{
    if (request.url == NULL) {
        return call_no_memory(search->call);
    }
    request.direct = true;
    tally_status status = source_fetch(search, request, attempts, reply);
    if (status == TALLY_OK && reply->status != 200) {
        source_refusal(search, reply, NULL);
        return TALLY_IO;
    }
    return status;
}

static tally_status fetch_credentials(struct search *search, struct http_request request)
{
    struct source_reply reply = {0};
    tally_status status = fetch(search, request, ATTEMPTS, &reply);
    struct document answer;
    if (status == TALLY_OK) {
        status = source_parse(search, reply.body, &answer);
    }
    return status == TALLY_OK ? source_accept_document(search, &answer, names) : status;
}

tally_status source_container(struct search *search)
{
    struct http_request request = {.method = "GET", .timeout_us = CONTAINER_TIMEOUT_US};
    tally_status status = endpoint_of_container(search->arena, &request.url, search->call);
    if (status != TALLY_OK || request.url == NULL) {
        return status;
    }
    const char *token = config_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    const char *path = config_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    if (path != NULL) {
        status = source_read_token(search, path, &token);
    }
    if (status == TALLY_OK) {
        http_set_header(&request, "Authorization", token);
        status = fetch_credentials(search, request);
    }
    return call_wrap(search->call, status, "container endpoint");
}

/* `session` is NULL for IMDSv1. */
static tally_status fetch_role(struct search *search, const char *base, const char *session)
{
    struct http_request request = {.method = "GET",
                                   .url = arena_printf(search->arena, "%s" ROLES_PATH, base),
                                   .timeout_us = INSTANCE_TIMEOUT_US};
    http_set_header(&request, "x-aws-ec2-metadata-token", session);
    struct source_reply reply = {0};
    tally_status status = fetch(search, request, ATTEMPTS, &reply);
    if (status == TALLY_IO && reply.status == 404) {
        call_fail(search->call, TALLY_IO, "this EC2 instance has no IAM role");
        return TALLY_OK;
    }
    if (status != TALLY_OK) {
        return status;
    }
    const char *role = config_trim(reply.body);
    if (role[0] == '\0' || role[strspn(role, ROLE_CHARACTERS)] != '\0') {
        return call_fail(search->call, TALLY_IO, "its answer is not the name of a role");
    }
    request.url = arena_printf(search->arena, "%s%s", request.url, role);
    return fetch_credentials(search, request);
}

/* When it finds nothing, the call's message says why. */
tally_status source_instance(struct search *search)
{
    const char *base = NULL;
    tally_status status =
        endpoint_of_instance(search->settings, search->arena, &base, search->call);
    if (status != TALLY_OK) {
        return status;
    }
    if (base == NULL) {
        call_fail(search->call, TALLY_IO, "AWS_EC2_METADATA_DISABLED is true");
        return TALLY_OK;
    }
    struct http_request request = {.method = "PUT",
                                   .url = arena_printf(search->arena, "%slatest/api/token", base),
                                   .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "21600"}},
                                   .timeout_us = INSTANCE_TIMEOUT_US};

    /* Off EC2 nothing answers, and one try keeps that short. A service that is busy gets more. */
    struct source_reply reply = {0};
    status = fetch(search, request, 1, &reply);
    if (status == TALLY_IO && source_is_busy(reply.status)) {
        status = fetch(search, request, ATTEMPTS, &reply);
    }

    /* With a hop limit of 1, the session's reply cannot reach a container, while IMDSv1's can. */
    if (status == TALLY_IO && reply.silent &&
        !config_is_true(profile_setting(search->settings, "AWS_EC2_METADATA_V1_DISABLED",
                                        "ec2_metadata_v1_disabled"))) {
        return call_wrap(search->call, fetch_role(search, base, NULL),
                         "the instance metadata service gave no session (in a container, raise the "
                         "instance's hop limit to 2), and by IMDSv1");
    }
    if (status == TALLY_IO) {
        call_wrap(search->call, status, "the instance metadata service gave no session");
        return TALLY_OK;
    }
    if (status == TALLY_OK) {
        status = fetch_role(search, base, config_trim(reply.body));
    }
    return call_wrap(search->call, status, "instance metadata service");
}
