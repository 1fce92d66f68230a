# docker compose -f deploy/compose/compose.yaml up --build
# Two replicas behind nginx: gRPC on localhost:50051, and HTTP on localhost:8080.
name: tensorgen

x-replica: &replica
  build: ../..
  environment: {TENSORGEN_HTTP_LISTEN: ":8080"}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  mem_limit: 4g
  stop_grace_period: 30s
  restart: unless-stopped

services:
  replica-1: *replica
  replica-2: *replica
  proxy:
    image: nginx:stable-alpine
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8080:8080"]
    restart: unless-stopped
    depends_on:
      replica-1: {condition: service_healthy, restart: true}
      replica-2: {condition: service_healthy, restart: true}
