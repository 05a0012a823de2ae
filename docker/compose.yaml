# The API, a worker and Postgres. See docs/deployment.md.
name: nearkin

x-nearkin: &nearkin
  build: ..
  init: true
  restart: unless-stopped
  stop_grace_period: 30s # the API gives requests in flight 20 seconds
  volumes:
    - data:/data
  depends_on:
    postgres:
      condition: service_healthy

x-database: &database
  NEARKIN_DATABASE_URL: postgresql://nearkin@postgres/nearkin
  # Apart from the URL, where characters such as @ and % would need escaping.
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for the database}

services:
  api:
    <<: *nearkin
    command: [serve, --no-background-worker]
    environment:
      <<: *database
      NEARKIN_API_KEY: ${NEARKIN_API_KEY:?choose the key that clients must send}
      NEARKIN_READ_ONLY_API_KEY: ${NEARKIN_READ_ONLY_API_KEY:-}
      NEARKIN_CORS_ORIGINS: ${NEARKIN_CORS_ORIGINS:-}
      # NEARKIN_QDRANT_PORT: 6333 # with the port below, for programs written for Qdrant
    ports:
      # Plain HTTP stays on this host; a TLS proxy goes in front.
      - 127.0.0.1:${NEARKIN_PORT:-8000}:8000
      # - 127.0.0.1:6333:6333

  worker:
    <<: *nearkin
    command: [worker]
    environment: *database
    healthcheck:
      disable: true # the image's check asks the API, which does not run here

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: nearkin
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the temporary server of a first start answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, nearkin]
      interval: 2s
      retries: 30

volumes:
  data:
  postgres:
