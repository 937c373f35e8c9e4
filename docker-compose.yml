# See docs/operations.md. It needs POSTGRES_PASSWORD and REDIS_PASSWORD, from .env or the environment.
name: tastemix

x-environment: &environment
  TASTEMIX_DATABASE_URL: postgresql+psycopg://tastemix@postgres:5432/tastemix
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
  TASTEMIX_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  TASTEMIX_FILES_URL: ${TASTEMIX_FILES_URL:-/data/files}
  # For S3. These pass through only where they are set.
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:

x-service: &service
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  volumes: [files:/data]
  stop_grace_period: 20s
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *service
  command: [tastemix, worker]
  healthcheck:
    test: [CMD-SHELL, 'find "$$TASTEMIX_HEARTBEAT_FILE" -mmin -1 | grep -q .']
    interval: 20s
    start_period: 60s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: tastemix
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, tastemix]
      interval: 5s
      retries: 12

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --port, "6379", --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    volumes: [redis:/data]
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s

  migrate:
    <<: *service
    restart: "no"
    command: [tastemix, migrate]
    environment: *environment
    depends_on:
      postgres: {condition: service_healthy}

  gateway:
    <<: *service
    command: [tastemix, gateway, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *environment
      TASTEMIX_PROCESSES: ${TASTEMIX_PROCESSES:-2}
    ports: ["${TASTEMIX_PUBLISH:-127.0.0.1:8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/health/ready', timeout=5)"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *worker
    environment:
      <<: *environment
      TASTEMIX_QUEUE: cpu
      TASTEMIX_HEARTBEAT_FILE: /tmp/heartbeat

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: {context: ., args: {TORCH_INDEX: ""}}
    environment:
      <<: *environment
      TASTEMIX_QUEUE: gpu
      TASTEMIX_HEARTBEAT_FILE: /tmp/heartbeat
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

volumes:
  postgres:
  redis:
  files:
