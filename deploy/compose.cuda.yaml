# docker compose --file compose.yaml --file compose.cuda.yaml up --detach
services:
  gpu-worker:
    build: {target: cuda}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
