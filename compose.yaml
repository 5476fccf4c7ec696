# Two instances on one PostgreSQL database. See docs/production.md.

x-dibs: &dibs
  build: .
  environment:
    DIBS_DATABASE_URL: postgresql://dibs@postgres/dibs
    DIBS_API_KEY: ${DIBS_API_KEY:?Set DIBS_API_KEY}
    # Outside the URL, the password needs no percent-encoding.
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
  depends_on:
    postgres:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 30s

services:
  dibs-1:
    <<: *dibs
    ports: ["127.0.0.1:4001:4000"]
    volumes: ["dibs-1:/data"]

  dibs-2:
    <<: *dibs
    ports: ["127.0.0.1:4002:4000"]
    volumes: ["dibs-2:/data"]

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: dibs
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    healthcheck:
      # Over TCP, because the server that runs during initialization listens only on a Unix socket.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=dibs"]
      interval: 2s
      retries: 30
    restart: unless-stopped
    volumes: ["postgres:/var/lib/postgresql"]

volumes:
  dibs-1:
  dibs-2:
  postgres:
