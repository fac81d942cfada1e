# Envoy, the service, PostgreSQL, an MCP server, and a test that exits with 0 or 1.
# `make compose-test` runs it. No port is published, and the password guards a throwaway database.
name: toolgate-harness

x-toolgate: &toolgate
  image: ${TOOLGATE_IMAGE:-toolgate:harness}

x-python: &python
  image: ${PYTHON_IMAGE:-toolgate-mcp:harness}
  volumes: [".:/harness:ro"]

services:
  postgres:
    image: ${POSTGRES_IMAGE:-docker.io/library/postgres:17}
    environment:
      POSTGRES_USER: toolgate
      POSTGRES_PASSWORD: harness

  toolgate:
    <<: *toolgate
    build: {context: ../.., dockerfile: envoy/Dockerfile}
    command: [serve, --config, /deployment/toolgate.yaml]
    environment:
      TOOLGATE_STATE: postgres://toolgate@postgres/toolgate?sslmode=disable
      PGPASSWORD: harness
    volumes: ["..:/deployment:ro"]
    depends_on: [postgres]
    # It exits if the database is not up yet.
    restart: on-failure

  # Hands the module that the command carries to Envoy.
  module:
    <<: *toolgate
    pull_policy: never
    command: [module, /module/toolgate.wasm]
    user: "0"
    volumes: ["module:/module"]

  envoy:
    image: ${ENVOY_IMAGE:-docker.io/envoyproxy/envoy:v1.40-latest}
    command: [--config-path, /etc/envoy/envoy.yaml, --concurrency, "2", --log-level, warn]
    volumes:
      - ${ENVOY_CONFIG:-../envoy.yaml}:/etc/envoy/envoy.yaml:ro
      - module:/module:ro
    depends_on:
      module: {condition: service_completed_successfully}
      toolgate: {condition: service_started}
      notes: {condition: service_started}

  notes:
    <<: *python
    build:
      dockerfile_inline: |
        FROM docker.io/library/python:3.13-slim
        RUN pip install --no-cache-dir mcp==2.4.1
    command: [python, /harness/server.py, 0.0.0.0, "8000"]

  test:
    <<: *python
    pull_policy: never
    command: [python, /harness/check.py]
    depends_on: [envoy]
    profiles: [test]

volumes:
  module:
