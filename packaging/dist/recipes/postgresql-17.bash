# libpq with TLS, and without Kerberos or LDAP.
# shellcheck source=packaging/dist/recipes/helpers.bash
source "${0%/*}/helpers.bash"

if [[ $HOST == *-apple-* ]]; then
    # Debian moves the server's socket, and a Mac's server does not.
    sed -i 's|"/var/run/postgresql"|"/tmp"|' src/include/pg_config_manual.h
fi
configure --with-ssl=openssl --without-{icu,readline,zlib} --sysconfdir=/etc/postgresql-common \
    --with-system-tzdata=/usr/share/zoneinfo PG_SYSROOT=none
make -C src/backend generated-headers
make -j"$JOBS" -C src/port libpgport_shlib.a
make -j"$JOBS" -C src/common libpgcommon_shlib.a
# For sslrootcert=system: see trust.c.
make -j"$JOBS" -C src/interfaces/libpq libpq.a SHLIB_PREREQS= \
    COPT=-DSSL_CTX_set_default_verify_paths=trust_system_authorities
cp src/{port/libpgport_shlib,common/libpgcommon_shlib,interfaces/libpq/libpq}.a "$OUT/lib"
cp src/interfaces/libpq/libpq-fe.h src/include/{postgres_ext,pg_config_ext}.h "$OUT/include"
