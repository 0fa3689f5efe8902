/* The DynamoDB engine as a subject of the contract suite: "ministack", or "aws" for real tables. */
#include "contract/subject.h"

#include "dynamodb/service.h"

static const struct subject subjects[] = {
    {"ministack", service_fresh_url, service_delete_table, .shared = true, .any_size = true,
     .slow = true},
    {"aws", service_fresh_url, service_delete_table, .shared = true, .any_size = true,
     .slow = true},
};

const struct subject *subject_named(const char *name)
{
    if (strcmp(name, subjects[1].name) == 0) {
        service_use_aws();
        return &subjects[1];
    }
    return strcmp(name, subjects[0].name) == 0 ? &subjects[0] : NULL;
}
