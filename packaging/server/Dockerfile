# `tally serve` in a container. docs/http.md has the steps.
FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
WORKDIR /source
COPY . .
RUN make package

FROM debian:12-slim
RUN --mount=from=build,source=/source/build,target=/build \
    apt-get update \
    && apt-get install -y --no-install-recommends /build/tally_*.deb ca-certificates \
    && rm -rf /var/lib/apt/lists \
    && useradd --uid 10001 --create-home --home-dir /var/lib/tally tally
USER 10001
VOLUME /var/lib/tally
ENV TALLY_STORE=/var/lib/tally/tally.db
EXPOSE 8470
ENTRYPOINT ["tally"]
CMD ["serve", "--listen", "0.0.0.0:8470", "--tokens", "/etc/tally/tokens", "--request-log", "-"]
