ARG BASE=python:3.12-slim
FROM ${BASE}

ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1

# CUDA comes as wheels, so the host needs only the NVIDIA driver. Their library folders are
# added to the loader's path, as TensorFlow does not find all of them by itself.
COPY requirements.txt /opt/seqyard/
RUN python3 -m venv /opt/venv \
    && pip install --requirement /opt/seqyard/requirements.txt "tensorflow[and-cuda]" \
    && find /opt/venv -type d -path "*/nvidia/*/lib" > /etc/ld.so.conf.d/cuda-wheels.conf \
    && ldconfig

COPY pyproject.toml README.md /opt/seqyard/
COPY app /opt/seqyard/app
COPY plugins /opt/seqyard/plugins
COPY configs /opt/seqyard/configs
RUN pip install --no-deps /opt/seqyard \
    && useradd --create-home --uid 1000 seqyard \
    && install -d -m 777 /workspace

# Runs go to /workspace/runs, and /workspace/plugins is searched for tasks.
USER seqyard
WORKDIR /workspace
ENV SEQYARD_CACHE=/workspace/.cache
ENTRYPOINT ["seqyard"]
CMD ["--help"]
