/* The DynamoDB engine as a subject of the contract suite: "ministack", or "aws" for real tables. */
#include "contract/subject.h"

#include "dynamodb/service.h"

static const struct subject dynamodb = {
    "dynamodb",     service_fresh_url, service_delete_table,
    .shared = true, .any_size = true,  .slow = true,
};

const struct subject *subject_named(const char *name)
{
    if (strcmp(name, "aws") == 0) {
        service_use_aws();
        return &dynamodb;
    }
    return strcmp(name, "ministack") == 0 ? &dynamodb : NULL;
}
