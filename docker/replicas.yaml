# Laid over compose.yaml: three APIs and two workers, which share only Postgres and a bucket.
# See docs/scaling.md.

x-keys: &keys
  AWS_ACCESS_KEY_ID: nearkin
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?choose a secret key for the object store}

x-replica: &replica
  environment:
    <<: *keys
    AWS_ENDPOINT_URL: http://s3-sync:8333
    NEARKIN_STORAGE_URL: s3://nearkin
  depends_on:
    bucket:
      condition: service_completed_successfully
    s3-sync:
      condition: service_started

services:
  api:
    <<: *replica
    scale: 3
    volumes: !reset [] # each has a cache of its own
    ports: !override
      - 127.0.0.1:8000-8002:8000

  worker:
    <<: *replica
    scale: 2
    volumes: !reset []

  s3:
    image: &seaweedfs chrislusf/seaweedfs:4.18
    restart: unless-stopped
    entrypoint: [weed]
    command:
      - server
      - -s3
      - -dir=/data
      - -ip=s3
      - -ip.bind=0.0.0.0
      - -master.telemetry=false
      - -master.garbageThreshold=0.00000001 # or deleted files stay until they are 30% of a volume
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
    environment: *keys
    volumes:
      - s3:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 60

  # SeaweedFS answers before it syncs, whatever its settings. This relay syncs its volume first.
  s3-sync:
    build: ..
    init: true
    restart: unless-stopped
    entrypoint: [python3, -m, nearkin.storage.sync_relay]
    command: ["0.0.0.0:8333", "s3:8333", /s3]
    volumes:
      - s3:/s3:ro
    healthcheck:
      disable: true # the image's check asks the API, which does not run here
    depends_on:
      s3:
        condition: service_healthy

  bucket:
    image: *seaweedfs
    entrypoint: [sh, -c]
    command:
      - echo 's3.bucket.create -name nearkin' | weed shell -master s3:9333
    depends_on:
      s3:
        condition: service_healthy

volumes:
  s3:
