# Inference on a GPU. The host needs NVIDIA's driver and container toolkit.
services:
  inference:
    image: oncopinion:local-cuda
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: {EXTRAS: "production,cuda"}
    environment:
      ONCOPINION_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
