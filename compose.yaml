# Postgres, Redis, one web process and two workers. docs/deployment.md says what goes in .env.
x-service: &service
  build: .
  restart: unless-stopped
  env_file: .env
  environment:
    DATABASE_URL: postgres://openclaw_web:${POSTGRES_PASSWORD:?set it in .env}@postgres/openclaw_web
    REDIS_URL: redis://redis
    FORWARDED_ALLOW_IPS: 172.16.0.0/12,192.168.0.0/16  # the proxy on the host, as Docker's networks show it
  volumes: [home:/data]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

services:
  web:
    <<: *service
    command: serve --host 0.0.0.0 --no-worker
    ports: ["127.0.0.1:8787:8787"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/healthz')"]

  worker:
    <<: *service
    command: worker
    deploy: {replicas: 2}

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: openclaw_web
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]  # it holds only hints, so it needs no disk

volumes:
  home:
  postgres:
