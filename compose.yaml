# Queuewatch scaled out. Untested: it has never been run.
#
#   printf 'QUEUEWATCH_SECRET_KEY=%s\nPOSTGRES_PASSWORD=%s\n' $(openssl rand -hex 32) $(openssl rand -hex 16) > .env
#   docker compose up --detach
#   docker compose run --rm web user add NAME --role admin
name: queuewatch

x-queuewatch: &queuewatch
  build: .
  restart: unless-stopped
  env_file: .env # Also for QUEUEWATCH_EMAIL_URL and AWS's credentials.
  environment:
    QUEUEWATCH_DATABASE_URL: postgresql://queuewatch:${POSTGRES_PASSWORD:?}@postgresql/queuewatch
    QUEUEWATCH_REDIS_URL: redis://redis:6379/0
    QUEUEWATCH_PUBLIC_URL: ${QUEUEWATCH_PUBLIC_URL:-http://localhost:8470}
  depends_on:
    postgresql: { condition: service_healthy }
    redis: { condition: service_started }

services:
  web:
    <<: *queuewatch
    ports: ["127.0.0.1:8470:8470"]
  worker:
    <<: *queuewatch
    command: [worker]
    deploy: { replicas: 2 }
  beat:
    <<: *queuewatch
    command: [beat]
  postgresql:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: queuewatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgresql:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, queuewatch]
      interval: 2s
      retries: 30
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]

volumes:
  postgresql:
