# Three replicas behind HAProxy, at 127.0.0.1:50051. See docs/deployment.md.
name: envwire

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-replica: &replica
  <<: *hardened
  image: ${ENVWIRE_IMAGE:-envwire}
  pull_policy: never  # It is built here, and a registry's image of that name is a stranger's.
  command: [--config=catalogue.toml, --metrics=0.0.0.0:9090, --log-format=json, --grace=25]
  stop_grace_period: 30s
  init: true  # Reaps what a killed worker leaves behind.
  environment:
    ENVWIRE_KEY: ${ENVWIRE_KEY:?make one with `openssl rand -hex 32`}
    ENVWIRE_TOKEN: ${ENVWIRE_TOKEN:?make one with `openssl rand -hex 32`}
  volumes: [.:/srv/envwire:ro]
  tmpfs: [/tmp:exec]

# HAProxy looks names up only when it starts, so it follows each replica that Compose makes anew.
x-backend: &backend
  condition: service_healthy
  restart: true

services:
  replica-1: *replica
  replica-2: *replica
  replica-3: *replica

  balancer:
    <<: *hardened
    image: ${HAPROXY_IMAGE:-haproxy:2.6}
    command: [haproxy, -db, -f, /etc/haproxy.cfg]
    init: true
    volumes: [../haproxy/haproxy.cfg:/etc/haproxy.cfg:ro]
    ports: ["${ENVWIRE_PUBLISH:-127.0.0.1:50051}:50051"]
    depends_on:
      replica-1: *backend
      replica-2: *backend
      replica-3: *backend
