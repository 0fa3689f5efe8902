tally_sources(arena.c backoff.c base64.c buffer.c call.c group.c hash.c host.c settings.c
              syntax.c text.c timestamp.c)
tally_needs(libcrypto libxxhash yajl)
