# RESTRAP_API_KEYS=me:SECRET docker compose up --detach --scale worker=2

name: restrap

x-restrap: &restrap
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["files:/data"]
  # Redis is on the second network. The first leads out, to S3.
  networks: [default, backend]
  depends_on:
    redis: { condition: service_healthy }

x-backend: &backend
  RESTRAP_REDIS_URL: redis://redis:6379/0
  RESTRAP_STORAGE_URL: ${RESTRAP_STORAGE_URL:-/data}
  # Each of these is passed on if it is set, in the shell or in .env.
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_REGION:
  AWS_ENDPOINT:
  AWS_ALLOW_HTTP:
  RESTRAP_MODELS:
  RESTRAP_IMPORT_URLS:
  RESTRAP_WEBHOOK_URLS:
  RESTRAP_WEBHOOK_SECRETS:

services:
  api:
    <<: *restrap
    command: [restrap, api, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *backend
      RESTRAP_API_KEYS: ${RESTRAP_API_KEYS:?set it to owner:secret, or several with commas between}
    # Keys travel in the clear, so other machines should come through a proxy that adds TLS.
    ports: ["${RESTRAP_PUBLISH:-127.0.0.1:8000}:8000"]

  worker:
    <<: *restrap
    command: [restrap, worker]
    environment: *backend
    # The image's check is of the API, whose /readyz says whether any worker is alive.
    healthcheck: { disable: true }

  redis:
    image: redis:8-alpine
    # An accepted job is on disk before the API answers, and is never evicted.
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      start_period: 60s
    networks: [backend]

networks:
  backend: { internal: true }

volumes:
  files:
  redis:
