# Training in this folder, with TensorBoard at http://localhost:6006.
#   docker compose up                                  addition, on the GPUs
#   TRAIN="--task ptb" docker compose up               any arguments of `seqyard train`
#   docker compose up train-cpu board                  with no GPU
#   MODEL=served/dates docker compose up serve         an ONNX export, at http://localhost:8000
# The server prints a token for its clients, unless you export SEQYARD_TOKEN.
# If your user id is not 1000, first: export HOST_UID=$(id -u)
x-common: &common
  user: ${HOST_UID:-1000}
  volumes: [".:/workspace"]

x-cpu: &cpu
  image: app:cpu
  build: {context: ., args: {VARIANT: cpu}}

x-train: &train
  command: train ${TRAIN:---task addition} --resume
  stop_grace_period: 2m # To finish a step, and save

services:
  train:
    <<: [*common, *train]
    image: app
    build: .
    shm_size: 1gb # NCCL, between several GPUs, needs more than the default 64 MB.
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
  train-cpu:
    <<: [*common, *train, *cpu]
    image: app:cpu-train
    profiles: [cpu]
  board:
    <<: [*common, *cpu]
    command: board --host 0.0.0.0
    environment: [SEQYARD_ALLOWED_HOSTS]
    ports: ["127.0.0.1:6006:6006"]
  serve:
    <<: *common
    image: app:serve
    build: {context: ., args: {VARIANT: serve}}
    profiles: [serve]
    command: serve ${MODEL:-served} --host 0.0.0.0
    environment: [SEQYARD_TOKEN]
    ports: ["127.0.0.1:8000:8000"]
    restart: unless-stopped
