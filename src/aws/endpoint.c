#include "aws/endpoint.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <stdio.h>
#include <strings.h>

#define MAX_REGION_BYTES 63

static const struct partition {
    const char *prefix; /* of its Regions */
    const char *suffix;
    const char *dual_stack_suffix;
    const char *sign_in_suffix;
    bool always_fips; /* its ordinary endpoints are the FIPS ones, but for sign-in */
} partitions[] = {
    {"cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn", "amazonaws.cn"},
    {"eusc-", "amazonaws.eu", "api.amazonwebservices.eu", "amazonaws-eusc.eu"},
    {"eu-isoe-", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk", "csphome.adc-e.uk"},
    {"us-gov-", "amazonaws.com", "api.aws", "amazonaws-us-gov.com", true},
    {"us-iso-", "c2s.ic.gov", "api.aws.ic.gov", "c2shome.ic.gov"},
    {"us-isob-", "sc2s.sgov.gov", "api.aws.scloud", "sc2shome.sgov.gov"},
    {"us-isof-", "csp.hci.ic.gov", "api.aws.hci.ic.gov", "csphome.hci.ic.gov"},
    {"", "amazonaws.com", "api.aws", "aws.amazon.com"},
};

struct url {
    const char *text; /* normalised: with a path, and without a default port */
    const char *hostname;
    bool has_query;
};

tally_status endpoint_region(const char *given, const struct profile *profile, struct arena *arena,
                             const char **region, struct call *call)
{
    const char *name = config_either(config_either(given, config_variable("AWS_REGION")),
                                     profile_setting(profile, "AWS_DEFAULT_REGION", "region"));
    if (name == NULL && profile_require(profile, call) != TALLY_OK) {
        return TALLY_INVALID;
    }
    if (name == NULL) {
        return call_fail(call, TALLY_INVALID,
                         "no AWS Region: add region= to the URL, set AWS_REGION, or give the "
                         "profile \"%s\" a region",
                         profile->name);
    }
    /* It becomes part of a host name and of a header. */
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (size == 0 || size > MAX_REGION_BYTES || name[size] != '\0') {
        return call_fail(call, TALLY_INVALID, "\"%.64s\" is not an AWS Region, such as eu-west-1",
                         name);
    }
    *region = arena_text(arena, name, size);
    return *region == NULL ? call_no_memory(call) : TALLY_OK;
}

/* Sets `*text` to NULL if the URL has no such part. False when memory runs out. */
static bool get_part(CURLU *parsed, CURLUPart part, struct arena *arena, const char **text)
{
    char *value = NULL;
    CURLUcode result = curl_url_get(parsed, part, &value, CURLU_NO_DEFAULT_PORT);
    *text = result == CURLUE_OK ? arena_text(arena, value, strlen(value)) : NULL;
    curl_free(value);
    return result == CURLUE_OK ? *text != NULL : result != CURLUE_OUT_OF_MEMORY;
}

/* The parser is the one that will send the request, so the two agree on the host. The message does
 * not quote the URL, which might hold a password. */
static tally_status parse_url(const char *text, const char *origin, struct arena *arena,
                              struct url *url, struct call *call)
{
    *url = (struct url){0};
    const char *user = NULL;
    CURLU *parsed = curl_url();
    CURLUcode result =
        parsed == NULL ? CURLUE_OUT_OF_MEMORY : curl_url_set(parsed, CURLUPART_URL, text, 0);
    if (result == CURLUE_OK && !(get_part(parsed, CURLUPART_URL, arena, &url->text) &&
                                 get_part(parsed, CURLUPART_HOST, arena, &url->hostname) &&
                                 get_part(parsed, CURLUPART_USER, arena, &user))) {
        result = CURLUE_OUT_OF_MEMORY;
    }
    curl_url_cleanup(parsed);
    if (result == CURLUE_OUT_OF_MEMORY) {
        return call_no_memory(call);
    }
    if (url->text == NULL || url->hostname == NULL || user != NULL ||
        (strncmp(url->text, "http://", 7) != 0 && strncmp(url->text, "https://", 8) != 0)) {
        call_fail(call, TALLY_INVALID, "%s must be a URL of the form http[s]://HOST[:PORT][/PATH]",
                  origin);
        return TALLY_INVALID;
    }
    url->has_query = strpbrk(url->text, "?#") != NULL;
    return TALLY_OK;
}

static tally_status parse_endpoint(const char *text, const char *origin, struct arena *arena,
                                   const char **endpoint, struct call *call)
{
    struct url url;
    tally_status status = parse_url(text, origin, arena, &url, call);
    if (status == TALLY_OK && url.has_query) {
        return call_fail(call, TALLY_INVALID, "%s must have no ? or # part", origin);
    }
    *endpoint = url.text;
    return status;
}

static const char *host_prefix(const char *service)
{
    if (strcmp(service, "sso") == 0) {
        return "portal.sso";
    }
    return strcmp(service, "sso_oidc") == 0 ? "oidc" : service;
}

static const char *default_url(const char *service, const char *region,
                               const struct profile *profile, struct arena *arena)
{
    const struct partition *partition = partitions;
    while (strncmp(region, partition->prefix, strlen(partition->prefix)) != 0) {
        partition++;
    }
    bool dual_stack = config_is_true(
        profile_setting(profile, "AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint"));
    bool fips =
        config_is_true(profile_setting(profile, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint"));
    if (strcmp(service, "signin") == 0 && !dual_stack && (!fips || partition->always_fips)) {
        bool regional = !fips || strcmp(region, "us-gov-west-1") != 0;
        return arena_printf(arena, "https://%s%ssignin%s.%s/", regional ? region : "",
                            regional ? "." : "", fips ? "-fips" : "", partition->sign_in_suffix);
    }
    fips = fips && (dual_stack || !partition->always_fips);
    return arena_printf(arena, "https://%s%s.%s.%s/", host_prefix(service), fips ? "-fips" : "",
                        region, dual_stack ? partition->dual_stack_suffix : partition->suffix);
}

tally_status endpoint_of_service(const char *given, const char *service, const char *region,
                                 const struct profile *profile, struct arena *arena,
                                 const char **url, struct call *call)
{
    char variable[64];
    snprintf(variable, sizeof variable, "AWS_ENDPOINT_URL_%s", service);
    for (char *at = variable; *at != '\0'; at++) {
        *at = (char)(*at >= 'a' && *at <= 'z' ? *at - 'a' + 'A' : *at);
    }
    const struct {
        const char *text;
        const char *origin;
    } choices[] = {
        {given, "the endpoint"},
        {config_variable(variable), variable},
        {config_variable("AWS_ENDPOINT_URL"), "AWS_ENDPOINT_URL"},
        {profile_get_for(profile, service, "endpoint_url"), "the service's endpoint_url"},
        {profile_get(profile, "endpoint_url"), "the profile's endpoint_url"},
    };
    bool only_given = config_is_true(profile_setting(profile, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
                                                     "ignore_configured_endpoint_urls"));
    for (size_t i = 0; i < (only_given ? 1 : COUNT_OF(choices)); i++) {
        if (choices[i].text != NULL) {
            return parse_endpoint(choices[i].text, choices[i].origin, arena, url, call);
        }
    }
    *url = default_url(service, region, profile, arena);
    return *url == NULL ? call_no_memory(call) : TALLY_OK;
}

/* Whether credentials may cross to this host in the clear. */
static bool is_local(const char *hostname)
{
    static const char *const names[] = {"localhost", "[::1]", "169.254.170.2", "169.254.170.23",
                                        "[fd00:ec2::23]"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(hostname, names[i]) == 0) {
            return true;
        }
    }
    uint8_t address[4];
    return inet_pton(AF_INET, hostname, address) == 1 && address[0] == IN_LOOPBACKNET;
}

tally_status endpoint_of_container(struct arena *arena, const char **url, struct call *call)
{
    *url = NULL;
    const char *origin = "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI";
    const char *text = config_variable(origin);
    if (text == NULL) {
        origin = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
        text = config_variable(origin);
    } else if (text[0] != '/') {
        return call_fail(call, TALLY_INVALID, "%s must start with a slash", origin);
    } else {
        text = arena_printf(arena, "http://169.254.170.2%s", text);
        if (text == NULL) {
            return call_no_memory(call);
        }
    }
    if (text == NULL) {
        return TALLY_OK;
    }
    struct url parsed;
    tally_status status = parse_url(text, origin, arena, &parsed, call);
    if (status != TALLY_OK) {
        return status;
    }
    if (strncmp(parsed.text, "https:", 6) != 0 && !is_local(parsed.hostname)) {
        return call_fail(call, TALLY_INVALID,
                         "%s must use https, or name a loopback, ECS or EKS address", origin);
    }
    *url = parsed.text;
    return TALLY_OK;
}

tally_status endpoint_of_instance(const struct profile *profile, struct arena *arena,
                                  const char **url, struct call *call)
{
    *url = NULL;
    if (config_is_true(config_variable("AWS_EC2_METADATA_DISABLED"))) {
        return TALLY_OK;
    }
    const char *mode = profile_setting(profile, "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
                                       "ec2_metadata_service_endpoint_mode");
    bool ipv6 = mode != NULL && strcasecmp(mode, "ipv6") == 0;
    const char *origin = "AWS_EC2_METADATA_SERVICE_ENDPOINT";
    const char *text =
        config_either(profile_setting(profile, origin, "ec2_metadata_service_endpoint"),
                      ipv6 ? "http://[fd00:ec2::254]" : "http://169.254.169.254");
    tally_status status = parse_endpoint(text, origin, arena, &text, call);
    if (status != TALLY_OK) {
        return status;
    }
    *url = arena_printf(arena, "%s%s", text, text[strlen(text) - 1] == '/' ? "" : "/");
    return *url == NULL ? call_no_memory(call) : TALLY_OK;
}
