# One machine. docs/operating.md says how to start it.
name: vestige

x-vestige: &vestige
  env_file: .env
  environment:
    VESTIGE_PUBLIC_URL: https://${VESTIGE_DOMAIN:?}
    VESTIGE_DATABASE_URL: postgresql://vestige:${DATABASE_PASSWORD:?}@postgres:5432/vestige
    VESTIGE_BROKER_URL: redis://:${BROKER_PASSWORD:?}@redis:6379/0
    # Only the database is to know it.
    DATABASE_ADMIN_PASSWORD: ""
  volumes:
    - home:/var/lib/vestige/home
    - keys:/var/lib/vestige/keys
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

x-web: &web
  <<: *vestige
  build: {context: .., dockerfile: deploy/Dockerfile, target: web}

x-worker: &worker
  <<: *vestige
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    target: cpu
    args: {CPU_TORCH_INDEX: "${CPU_TORCH_INDEX:-}"}
  stop_grace_period: 2m

services:
  web:
    <<: *web
    command: [serve, --port, "8000", --proxy, "*"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/readyz")
      start_period: 1m

  scheduler:
    <<: *web
    command: [scheduler]

  cpu-worker:
    <<: *worker
    command: [worker, --queue, cpu]

  # compose.cuda.yaml gives it a card.
  gpu-worker:
    <<: *worker
    command: [worker, --queue, gpu]

  postgres:
    image: pgvector/pgvector:pg18
    # A recycled log keeps deleted vectors, and a failed statement's values would be logged.
    command: [postgres, -c, wal_recycle=off, -c, log_min_error_statement=panic]
    environment:
      POSTGRES_PASSWORD: ${DATABASE_ADMIN_PASSWORD:?}
      DATABASE_PASSWORD: ${DATABASE_PASSWORD:?}
    volumes:
      - database:/var/lib/postgresql
      - ./postgres.sql:/docker-entrypoint-initdb.d/vestige.sql:ro
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 5s
      start_period: 1m
    shm_size: 1gb
    restart: unless-stopped

  redis:
    image: redis:7-alpine
    # It holds only hints of jobs, so it keeps nothing.
    command: [redis-server, --save, "", --requirepass, "${BROKER_PASSWORD:?}"]
    restart: unless-stopped

  proxy:
    image: caddy:2
    environment:
      VESTIGE_DOMAIN: ${VESTIGE_DOMAIN:?}
    ports: ["80:80", "443:443"]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - proxy:/data
    depends_on: [web]
    restart: unless-stopped

volumes:
  database:
  home:
  keys:
  proxy:
