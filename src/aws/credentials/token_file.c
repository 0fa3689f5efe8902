#include "aws/credentials/token_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "json/writer.h"

#define LOCK_PATIENCE_US (5 * SECOND_US)
#define LOCK_POLL_US (10 * MILLISECOND_US)

tally_status token_file_advise(struct search *search, const struct token_file *file)
{
    char cause[TALLY_MESSAGE_BYTES];
    memcpy(cause, search->call->message, sizeof cause);
    const char *name = search->profile.name;
    const char *quote = strpbrk(name, " \t") != NULL ? "\"" : "";
    return call_fail(search->call, TALLY_IO, "%s; run `%s --profile %s%s%s`", cause, file->command,
                     quote, name, quote);
}

/* NULL when memory runs out. */
static const char *path_of(const struct token_file *file, const char *folder, struct arena *arena)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    if (EVP_Digest(file->key, strlen(file->key), digest, &size, file->digest, NULL) != 1) {
        return NULL;
    }
    char hex[2 * EVP_MAX_MD_SIZE + 1] = "";
    for (size_t i = 0; i < size; i++) {
        snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    }
    return arena_printf(arena, "%s/%s.json", folder, hex);
}

static tally_status read_token(struct search *search, struct token_file *file, const char *path,
                               int64_t *left_us)
{
    if (access(path, F_OK) != 0 && errno == ENOENT) {
        call_fail(search->call, TALLY_IO, "you are not logged in");
        return token_file_advise(search, file);
    }
    char *json = NULL;
    tally_status status =
        config_read_file(path, SOURCE_MAX_BYTES, search->arena, &json, search->call);
    if (status != TALLY_OK) {
        return status;
    }
    if (document_parse(json, search->arena, &file->token) == TALLY_NO_MEMORY) {
        return call_no_memory(search->call);
    }
    const char *expiry = document_get(&file->token, file->expiry_path);
    int64_t expires_us = 0;
    bool whole = expiry != NULL && source_parse_time(expiry, &expires_us);
    for (const char *const *secret = file->secret_paths; *secret != NULL; secret++) {
        whole = whole && document_get(&file->token, *secret) != NULL;
    }
    if (!whole) {
        call_fail(search->call, TALLY_IO, "%s is damaged", path);
        return token_file_advise(search, file);
    }
    *left_us = expires_us - source_wall_us(search);
    return TALLY_OK;
}

/* Replaces the file in one step, so that no reader sees half of it. */
static tally_status write_token(struct search *search, const struct token_file *file,
                                const char *path)
{
    const struct host *host = search->call->host;
    const char *temporary =
        arena_printf(search->arena, "%s.%" PRIx64 ".tmp", path, host->random(host));
    struct buffer json = {0};
    document_write(&file->token, &json);
    if (temporary == NULL || json.failed) {
        buffer_free(&json);
        return call_no_memory(search->call);
    }
    tally_status status = TALLY_OK;
    errno = ENOSPC; /* what a short write means */
    int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0 || write(descriptor, json.bytes, json.size) != (ssize_t)json.size ||
        fsync(descriptor) != 0 || rename(temporary, path) != 0) {
        status = call_fail_errno(search->call, TALLY_IO, errno, "write %s", path);
        unlink(temporary);
    }
    if (descriptor >= 0) {
        close(descriptor);
    }
    buffer_free(&json);
    return status;
}

static void put_member(struct buffer *body, const struct document *token, const char *name)
{
    const char *value = document_get(token, name);
    if (value != NULL) {
        buffer_printf(body, ",\"%s\":", name);
        json_put_string(body, value);
    }
}

static tally_status post_refresh_token(struct search *search, struct token_file *file,
                                       struct document *answer)
{
    struct http_request request = {.method = "POST",
                                   .headers = {{"Content-Type", "application/json"}}};
    tally_status status = file->address(search, file, &request);
    if (status != TALLY_OK) {
        return status;
    }
    struct buffer body = {0};
    buffer_put_text(&body, "{\"grantType\":\"refresh_token\"");
    put_member(&body, &file->token, "clientId");
    put_member(&body, &file->token, "clientSecret");
    put_member(&body, &file->token, "refreshToken");
    buffer_put_text(&body, "}");
    request.body = buffer_slice(&body);

    int http_status = 0;
    status = body.failed ? call_no_memory(search->call)
                         : source_fetch_json(search, request, answer, &http_status);
    buffer_free(&body);
    file->refused = http_status >= 400 && !source_is_busy(http_status);
    return status;
}

/* Refreshes a token that is due, and saves it. */
static tally_status refresh(struct search *search, struct token_file *file, const char *folder,
                            const char *path)
{
    /* To use the refresh token and not save the next would log the user out of the AWS CLI. */
    if (access(folder, W_OK) != 0) {
        file->refused = true;
        return call_fail_errno(search->call, TALLY_IO, errno, "write to %s", folder);
    }
    struct document answer = {0};
    tally_status status = post_refresh_token(search, file, &answer);
    if (status != TALLY_OK) {
        return status;
    }
    for (const char *const *secret = file->secret_paths; *secret != NULL; secret++) {
        if (document_get(&answer, *secret) == NULL) {
            return call_fail(search->call, TALLY_IO, "its answer lacks %s", *secret);
        }
        document_replace(&file->token, *secret, document_get(&answer, *secret));
    }
    uint64_t seconds = 0;
    if (!text_to_u64(config_either(document_get(&answer, "expiresIn"), ""), &seconds) ||
        seconds > INT32_MAX) {
        return call_fail(search->call, TALLY_IO, "its answer lacks expiresIn");
    }
    char time[TIMESTAMP_BYTES];
    timestamp_format(source_wall_us(search) + (int64_t)seconds * SECOND_US, time);
    const char *expiry = arena_printf(search->arena, "%.*sZ", (int)strcspn(time, "."), time);
    if (expiry == NULL) {
        return call_no_memory(search->call);
    }
    document_replace(&file->token, file->expiry_path, expiry);
    document_replace(&file->token, "refreshToken", document_get(&answer, "refreshToken"));
    return write_token(search, file, path);
}

/* Keeps Tally's processes from refreshing all at once. It is no guarantee: other programs do not
 * take it, and a holder may be frozen. */
static tally_status lock_folder(int descriptor, struct call *call)
{
    int64_t deadline_us = call_now_us(call) + LESSER(call->timeout_us / 2, LOCK_PATIENCE_US);
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && flock(descriptor, LOCK_EX | LOCK_NB) != 0 &&
           errno == EWOULDBLOCK && call_now_us(call) < deadline_us) {
        status = call_sleep(call, LOCK_POLL_US);
    }
    return status;
}

static bool is_due(const struct token_file *file, int64_t left_us)
{
    return file->address != NULL && left_us < file->margin_us &&
           document_get(&file->token, "refreshToken") != NULL;
}

/* Reads the file again before refreshing and after failing, since another process may have been
 * quicker. On TALLY_OK, `token` has not expired unless `*left_us` says so. */
static tally_status refresh_locked(struct search *search, struct token_file *file,
                                   const char *folder, const char *path, int64_t *left_us)
{
    tally_status status = read_token(search, file, path, left_us);
    if (status != TALLY_OK || !is_due(file, *left_us)) {
        return status;
    }
    tally_status refreshed = refresh(search, file, folder, path);
    if (refreshed == TALLY_CANCELLED || refreshed == TALLY_NO_MEMORY) {
        return refreshed;
    }
    status = read_token(search, file, path, left_us);
    if (status != TALLY_OK || refreshed == TALLY_OK || *left_us > 0) {
        return status;
    }
    call_wrap(search->call, refreshed, "the login has expired, and refreshing it failed");
    return file->refused ? token_file_advise(search, file) : refreshed;
}

tally_status token_file_load(struct search *search, struct token_file *file)
{
    const char *folder = config_expand_path(file->folder, search->arena);
    const char *path = folder == NULL ? NULL : path_of(file, folder, search->arena);
    if (path == NULL) {
        return call_no_memory(search->call);
    }
    int64_t left_us = 0;
    tally_status status = read_token(search, file, path, &left_us);
    if (status == TALLY_OK && is_due(file, left_us)) {
        int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        status = lock < 0 ? TALLY_OK : lock_folder(lock, search->call);
        if (status == TALLY_OK) {
            status = refresh_locked(search, file, folder, path, &left_us);
        }
        if (lock >= 0) {
            flock(lock, LOCK_UN); /* a forked child would keep it past the close */
            close(lock);
        }
    }
    if (status == TALLY_OK && left_us <= 0) {
        call_fail(search->call, TALLY_IO, "the login has expired");
        return token_file_advise(search, file);
    }
    return status;
}
