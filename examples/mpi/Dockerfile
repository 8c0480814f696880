FROM debian:13-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openmpi-bin openssh-client openssh-server python3-mpi4py python3-numpy \
    && rm -rf /var/lib/apt/lists/*
