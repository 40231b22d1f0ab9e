# docker build -t slotwise .

FROM docker.io/library/rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked && install -s target/release/slotwise /slotwise

FROM docker.io/library/debian:trixie-slim
# The chart's scripts need a shell and valkey-cli.
RUN apt-get update \
    && apt-get install -y --no-install-recommends valkey-tools \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /data
COPY --from=build /slotwise /usr/local/bin/slotwise
COPY config/slotwise.conf /etc/slotwise/slotwise.conf
# Protected mode still turns remote clients away until there is a password.
RUN sed -i 's/^bind .*/bind * -::*/' /etc/slotwise/slotwise.conf
# CONFIG REWRITE, with which Sentinel saves each change of role, replaces the file.
RUN chown -R 10001:10001 /etc/slotwise

USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 6379 9121
ENTRYPOINT ["slotwise", "/etc/slotwise/slotwise.conf"]
