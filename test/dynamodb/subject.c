/* The DynamoDB engine as a subject of the contract suite: "ministack", "namespace" for the same
 * in a namespace, or "aws" for real tables. */
#include "contract/subject.h"

#include <stdio.h>

#include "dynamodb/service.h"

static const struct subject dynamodb = {
    "dynamodb",     service_fresh_url, service_delete_table,
    .shared = true, .any_size = true,  .slow = true,
};

static void fresh_namespace_url(char url[SERVICE_URL_BYTES])
{
    service_fresh_url(url);
    snprintf(url + strlen(url), SERVICE_URL_BYTES - strlen(url), "&namespace=tenant");
}

static const struct subject in_namespace = {
    "dynamodb",     fresh_namespace_url, service_delete_table,
    .shared = true, .any_size = true,    .slow = true,
};

const struct subject *subject_named(const char *name)
{
    if (strcmp(name, "namespace") == 0) {
        return &in_namespace;
    }
    if (strcmp(name, "aws") == 0) {
        service_use_aws();
        return &dynamodb;
    }
    return strcmp(name, "ministack") == 0 ? &dynamodb : NULL;
}
