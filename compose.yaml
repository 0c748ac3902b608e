# A lab for a team, behind a proxy on this machine. See docs/deployment.md.
name: abreast

services:
  abreast:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 60s # Running answers may finish first.
    ports: ["127.0.0.1:8321:8321"]
    env_file: .env # Further settings, and providers' keys.
    environment:
      ABREAST_DATABASE_URL: postgresql://postgres:${POSTGRES_PASSWORD:?Set it in .env}@postgres/abreast
      ABREAST_REDIS_URL: redis://valkey
      ABREAST_WORKERS: ${ABREAST_WORKERS:-2}
    volumes: ["data:/data"]
    depends_on:
      postgres: { condition: service_healthy }
      valkey: { condition: service_started }

  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    shm_size: 256mb
    # A failed statement and its row would put prompts into the log.
    command: -c jit=off -c log_min_error_statement=panic -c log_error_verbosity=terse
    environment:
      POSTGRES_DB: abreast
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=postgres"]
      interval: 5s
      start_period: 60s

  valkey:
    image: valkey/valkey:9
    restart: unless-stopped
    command: ["valkey-server", "--save", ""] # It holds nothing worth keeping.

volumes:
  data:
  postgres:
