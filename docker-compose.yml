# The distributed form of Crewkeep. Run `make .env` once, then `docker compose up --detach --build`.
name: crewkeep

x-crewkeep: &crewkeep
  build: .
  init: true
  restart: unless-stopped
  env_file: .env
  environment:
    CREWKEEP_HOME: /data
    CREWKEEP_SECRET_KEY: ${CREWKEEP_SECRET_KEY:?Run make .env}
    CREWKEEP_DATABASE_URL: postgresql://crewkeep:${POSTGRES_PASSWORD:?Run make .env}@postgres:5432/crewkeep
    CREWKEEP_REDIS_URL: redis://:${REDIS_PASSWORD:?Run make .env}@redis:6379/0
    CREWKEEP_CHROMA_URL: http://chroma:8000
    CREWKEEP_S3_ENDPOINT_URL: http://s3:8333
    CREWKEEP_S3_BUCKET: crewkeep
    CREWKEEP_S3_VACUUM: "true"
    AWS_ACCESS_KEY_ID: crewkeep
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?Run make .env}
    AWS_DEFAULT_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"
  volumes:
    - home:/data
    # Documents to ingest and crews to register, at the same path in every container.
    # The folder comes with the source. Docker would make a missing one as root, and nobody else could fill it.
    - {type: bind, source: ./mounted, target: /mounted, read_only: true, bind: {create_host_path: false}}
  extra_hosts:
    - host.docker.internal:host-gateway
  depends_on:
    migrate: {condition: service_completed_successfully}

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 30s

services:
  migrate:
    <<: *crewkeep
    command: [crewkeep, init, --create-bucket]
    restart: on-failure:5
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
      chroma: {condition: service_healthy}
      s3: {condition: service_healthy}

  web:
    <<: *crewkeep
    command: [crewkeep, serve, --host, 0.0.0.0, --port, "8000"]
    ports:
      - ${WEB_ADDRESS:-127.0.0.1:8000}:8000
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/livez')"]

  crews-worker:
    <<: *crewkeep
    command: [crewkeep, worker, --queue, crews]
    # Time for the model call in flight to end, after which its run is handed back.
    stop_grace_period: 2m
    healthcheck: &workers-alive
      <<: *health
      interval: 60s
      timeout: 30s
      test: [CMD, crewkeep, health, workers]

  maintenance-worker:
    <<: *crewkeep
    command: [crewkeep, worker, --queue, background, --queue, maintenance]
    stop_grace_period: 2m
    healthcheck: *workers-alive

  beat:
    <<: *crewkeep
    command: [crewkeep, beat]
    healthcheck:
      <<: *workers-alive
      test: [CMD, crewkeep, health, beat]

  postgres:
    image: postgres:15.14-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: crewkeep
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Run make .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, crewkeep]

  redis:
    image: redis:7.2.17-bookworm
    restart: unless-stopped
    # Without the append-only file, a kill loses the chat log entries that wait for their flush.
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?Run make .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Run make .env}
    volumes:
      - redis:/data
    healthcheck:
      <<: *health
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  chroma:
    image: chromadb/chroma:1.5.9
    restart: unless-stopped
    environment:
      ANONYMIZED_TELEMETRY: "False"
    volumes:
      - chroma:/data
    healthcheck:
      <<: *health
      # The image has no HTTP client.
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/8000"]

  # The only way in to SeaweedFS. It passes on the S3 protocol, which checks credentials, and nothing else.
  s3:
    image: alpine/socat:1.8.0.3
    restart: unless-stopped
    # After one side has closed, the other gets ten minutes to finish, and not half a second.
    command: [-t, "600", "TCP-LISTEN:8333,fork,reuseaddr,nodelay,backlog=1024", "UNIX-CONNECT:/data/s3.sock"]
    volumes:
      - s3:/data:ro
    depends_on:
      seaweedfs: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, --quiet, --output-document=/dev/null, "http://127.0.0.1:8333/healthz"]

  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Its other ports check no credentials, and one that opens beside the S3 port would take new identities from anyone.
    network_mode: none
    # Deleted objects stay in the volume files until a vacuum, which this script starts when Crewkeep asks.
    entrypoint: [sh, -c, 'sh /vacuum.sh & exec /entrypoint.sh "$$@"', s3]
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      # A vacuum copies each volume that it clears, so they are kept small.
      - -master.volumeSizeLimitMB=128
      # The script starts every vacuum, so that none is under way when a deletion comes.
      - -master.garbageThreshold=1
      # One at a time, the master would wait ten seconds after each.
      - -master.maxParallelVacuumPerServer=8
      - -volume.max=0
      - -s3
      - -s3.ip.bind=127.0.0.1
      - -s3.localSocket=/data/s3.sock
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: crewkeep
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?Run make .env}
    volumes:
      - s3:/data
      - ./docker/vacuum.sh:/vacuum.sh:ro
    healthcheck:
      <<: *health
      test: [CMD, wget, --quiet, --output-document=/dev/null, "http://127.0.0.1:8333/healthz"]

volumes:
  home:
  postgres:
  redis:
  chroma:
  s3:
