tally_sources(aws.c ca_bundle.c cache.c chain.c config.c endpoint.c http.c libcurl.c metadata.c process.c
              profile.c sigv4.c source.c transfer.c web_identity.c)
tally_needs(libcurl inih expat yajl)
