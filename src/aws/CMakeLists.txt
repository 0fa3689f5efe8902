tally_sources(aws.c ca_bundle.c cache.c chain.c config.c document.c dpop.c endpoint.c http.c ini.c
              libcurl.c login.c metadata.c process.c profile.c sigv4.c source.c sso.c sts.c
              token_file.c transfer.c)
tally_needs(libcurl expat yajl)
