#include "aws/ca_bundle.h"

#include <unistd.h>

static const char *const system_paths[] = {
    "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Alpine, Arch */
    "/etc/pki/tls/certs/ca-bundle.crt",                  /* Amazon Linux, RHEL */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
    "/etc/ssl/ca-bundle.pem",                            /* SUSE */
    "/etc/ssl/cert.pem",                                 /* macOS, Alpine, the BSDs */
};

const char *ca_bundle_of_system(void)
{
    for (size_t i = 0; i < COUNT_OF(system_paths); i++) {
        if (access(system_paths[i], R_OK) == 0) {
            return system_paths[i];
        }
    }
    return NULL;
}

const char *ca_bundle_find(const struct profile *profile)
{
    const char *path = profile_setting(profile, "AWS_CA_BUNDLE", "ca_bundle");
    if (path == NULL) {
        path = config_variable("SSL_CERT_FILE");
    }
    return path == NULL ? ca_bundle_of_system() : path;
}
