# Laid over compose.yaml: one worker on one NVIDIA GPU, which training uses too.
x-gpu: &gpu
  reservations:
    devices:
      - driver: nvidia
        device_ids: ["${EMOCACHE_GPU:-0}"]
        capabilities: [gpu]

services:
  deployments:
    command: >-
      emocache serve /data --store /store --api http://prefect:4200/api --scheduler scheduler:8786
      --device cuda
    deploy:
      resources: *gpu

  worker:
    command: dask worker scheduler:8786 --nworkers 1 --nthreads 4 --memory-limit 0 --no-dashboard
    deploy:
      replicas: 1
      resources: *gpu
