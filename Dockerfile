# `docker build -t slotwise .` builds the image, and deploy/image/build also tests it.

ARG RUST_IMAGE=rust:1.95-trixie
ARG BASE_IMAGE=debian:trixie-slim

FROM $RUST_IMAGE AS build
RUN rustup component add llvm-tools
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    deploy/optimize && install -s target/optimized/slotwise /slotwise

# `--build-context binary=FOLDER` replaces this stage, and so takes FOLDER/slotwise and compiles nothing.
FROM scratch AS binary
COPY --from=build /slotwise /slotwise

FROM $BASE_IMAGE AS base
# Redis's image has the user `redis`, which Compose files name and which owns their volumes.
# The chart's scripts need curl and valkey-cli. Any user may write to a new volume.
RUN groupadd --gid 999 redis \
    && useradd --uid 999 --gid 999 --home-dir /data --shell /usr/sbin/nologin redis \
    && groupadd --gid 10001 slotwise \
    && useradd --uid 10001 --gid 10001 --home-dir /data --shell /usr/sbin/nologin slotwise \
    && apt-get update \
    && apt-get install -y --no-install-recommends curl valkey-tools \
    && rm -rf /var/lib/apt/lists/* \
    && ln -s /usr/bin/valkey-cli /usr/local/bin/redis-cli \
    && ln -s /usr/bin/valkey-benchmark /usr/local/bin/redis-benchmark \
    && install -d -o 10001 -g 10001 -m 1777 /data

FROM base
COPY config/slotwise.conf /etc/slotwise/slotwise.conf
COPY deploy/image/bin/ /usr/local/bin/
COPY deploy/image/start.sh /usr/local/lib/slotwise/start.sh
# Protected mode still turns remote clients away until there is a password.
# CONFIG REWRITE, with which Sentinel saves each change of role, replaces the file.
# The checkout's permissions depend on a umask.
RUN sed -i 's/^bind .*/bind * -::*/' /etc/slotwise/slotwise.conf \
    && chown -R 10001:10001 /etc/slotwise \
    && chmod -R u=rwX,go=rX /etc/slotwise /usr/local/lib/slotwise \
    && chmod -R 755 /usr/local/bin
COPY --from=binary --chmod=755 /slotwise /usr/local/bin/slotwise

USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 6379 9121
ENTRYPOINT ["docker-entrypoint.sh"]
