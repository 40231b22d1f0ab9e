# Slotwise and a Prometheus that watches it, both reachable from this machine only:
#   SLOTWISE_PASSWORD=... docker compose -f deploy/compose.yaml up --build
name: slotwise

services:
  slotwise:
    build: ..
    command: [--appendonly, "yes"]
    environment:
      SLOTWISE_REQUIREPASS: ${SLOTWISE_PASSWORD:?choose a password}
      REDISCLI_AUTH: ${SLOTWISE_PASSWORD:?choose a password}
    ports: ["127.0.0.1:6379:6379"]
    # The second volume starts as the image's folder, and keeps what CONFIG REWRITE saves.
    volumes: [data:/data, config:/etc/slotwise]
    healthcheck:
      test: redis-cli PING | grep -q PONG
      interval: 10s
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
    # A stop saves the data first.
    stop_grace_period: 5m

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./helm/slotwise/files/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

volumes:
  data:
  config:
  prometheus:
