# Two servers, two runs, Prometheus and Grafana. `--profile actors` adds a learner and its actors.
# Nothing here authenticates: the network is the project's own, and every published port binds to loopback.
name: stepwire

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *confined
  build:
    context: .
    target: server
    args:
      ENV_PACKAGES: ${ENV_PACKAGES:-pygame-ce}
  command: [serve, --host=0.0.0.0, --insecure, --grace=20]
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/readyz', timeout=3)"]
    interval: 5s
    start_period: 60s
  networks:
    default:
      aliases: [servers]

x-client: &client
  <<: *confined
  build:
    context: .
    target: trainer
  init: true
  restart: on-failure:5
  stop_grace_period: 60s
  environment:
    STEPWIRE_SERVER: servers:50051
  volumes: ["runs:/data"]
  depends_on:
    server-1: {condition: service_healthy}
    server-2: {condition: service_healthy}
  networks:
    default:
      aliases: [clients]  # Prometheus scrapes every address of this name.

services:
  server-1:
    <<: *server
    ports: ["127.0.0.1:50051:50051"]
  server-2:
    <<: *server
    ports: ["127.0.0.1:50052:50051"]

  guided:
    <<: *client
    entrypoint: [sh, -c]
    command:
      - >-
        agent-client record --env=stepwire/Lane-v0 --policy=expert --episodes=10 --out=/tmp/demos &&
        exec agent-client train dqn --env=stepwire/Lane-v0 --steps=1000000 --run-dir=/data/guided --auto-resume
        --metrics-host=0.0.0.0 --metrics-port=9464 --demos=/tmp/demos
  unguided:
    <<: *client
    command: [train, dqn, --env=stepwire/Lane-v0, --steps=1000000, --run-dir=/data/unguided, --auto-resume,
              --metrics-host=0.0.0.0, --metrics-port=9464]

  learner:
    <<: *client
    profiles: [actors]
    command: [learner, dqn, --env=stepwire/Lane-v0, --steps=1000000, --run-dir=/data/actors, --auto-resume,
              --metrics-host=0.0.0.0, --metrics-port=9464, --listen.host=0.0.0.0, --listen.insecure]
  actor:
    <<: *client
    profiles: [actors]
    command: [actor, "--learner=learner:50061", --metrics-host=0.0.0.0, --metrics-port=9464]
    volumes: []
    deploy:
      replicas: 2

  prometheus:
    <<: *confined
    image: docker.io/prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
  grafana:
    <<: *confined
    image: docker.io/grafana/grafana:12.3.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    env_file: [monitoring/grafana/settings.env]
    volumes:
      - ./monitoring/grafana/datasources.yml:/etc/grafana/provisioning/datasources/stepwire.yml:ro
      - ./monitoring/grafana/providers.yml:/etc/grafana/provisioning/dashboards/stepwire.yml:ro
      - ./monitoring/dashboards:/etc/stepwire/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  runs:
  prometheus:
  grafana:
