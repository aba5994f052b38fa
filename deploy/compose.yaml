# One machine's installation. Beside this file, a `.env` sets KONTINGENT_SECRET and STORE_PASSWORD,
# each to what `openssl rand -hex 32` prints. Then: docker compose up --detach
name: kontingent

services:
  kontingent:
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment:
      KONTINGENT_DATABASE_URL: postgres://kontingent:${STORE_PASSWORD:?}@postgres/kontingent
      KONTINGENT_REDIS_URL: redis://:${STORE_PASSWORD:?}@redis:6379
      KONTINGENT_SECRET: ${KONTINGENT_SECRET:?}
      KONTINGENT_GRPC_ADDR: 0.0.0.0:7402
      KONTINGENT_PUBLIC_URL: ${KONTINGENT_PUBLIC_URL:-http://127.0.0.1:7401}
    ports: ["127.0.0.1:7400:7400", "127.0.0.1:7400:7400/udp", "127.0.0.1:7401:7401", "127.0.0.1:7402:7402"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: kontingent
      POSTGRES_PASSWORD: ${STORE_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=kontingent]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7
    command: [redis-server, --requirepass, "${STORE_PASSWORD:?}", --maxmemory-policy, noeviction, --appendonly, "yes"]
    volumes: ["redis:/data"]
    restart: unless-stopped

volumes:
  postgres:
  redis:
