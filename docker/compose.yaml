# A Prefect server on PostgreSQL, emocache's deployments, and a Dask cluster. See docs/prefect.md.
name: emocache

x-image: &image
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      UID: ${EMOCACHE_UID:-1000}
  init: true
  restart: unless-stopped

# Whatever reads photos or writes shards sees them at the same paths, and shares the weights.
x-files: &files
  - type: bind
    source: ${EMOCACHE_DATA:?name the folder of your data in docker/.env}
    target: /data
    read_only: true
    bind: {create_host_path: false}
  - type: bind
    source: ${EMOCACHE_STORE:?name an existing folder for the store in docker/.env}
    target: /store
    bind: {create_host_path: false}
  - cache:/home/emocache/.cache

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?choose one in docker/.env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 20

  prefect:
    <<: *image
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: database
      PREFECT_SERVER_DATABASE_PORT: 5432
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: *password
      PREFECT_UI_API_URL: /api
      # The image's files belong to root, so the UI is unpacked elsewhere.
      PREFECT_UI_STATIC_DIRECTORY: /home/emocache/ui
      # By default any web page could start runs through your browser.
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_LOGS_STREAM_OUT_ENABLED: "true"
      PREFECT_SERVER_LOGS_STREAM_PUBLISHING_ENABLED: "true"
    ports:
      - 127.0.0.1:4200:4200
    depends_on:
      database: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 10s
      start_period: 120s

  deployments:
    <<: *image
    command: emocache serve /data --store /store --api http://prefect:4200/api --scheduler scheduler:8786
    environment:
      PREFECT_API_URL: http://prefect:4200/api
    volumes: *files
    depends_on:
      prefect: {condition: service_healthy}
      scheduler: {condition: service_started}

  # Whoever reaches a Dask scheduler can run code on its workers, so its port is not published.
  scheduler:
    <<: *image
    command: dask scheduler --port 8786 --no-dashboard

  worker:
    <<: *image
    command: dask worker scheduler:8786 --nworkers 1 --nthreads 1 --memory-limit 0 --no-dashboard
    environment:
      # The values that glibc would settle on. Dask's make every large tensor a fresh mmap.
      MALLOC_TRIM_THRESHOLD_: 67108864
      MALLOC_MMAP_THRESHOLD_: 33554432
    volumes: *files
    deploy:
      replicas: ${EMOCACHE_WORKERS:-2}
    depends_on:
      - scheduler

volumes:
  cache:
  database:
