# docker build -t app .                                 CUDA comes as wheels; the host needs only the driver
# docker build -t app --build-arg VARIANT=cpu .         a fraction of the size
# docker build -t app --build-arg VARIANT=serve .       no TensorFlow: it answers from ONNX exports
ARG BASE=debian:bookworm-slim
FROM ${BASE}
SHELL ["/bin/bash", "-o", "pipefail", "-c"]

# Debian keeps only a package's newest version, so a pin would break with each security update.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-venv tini \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv \
    && useradd --create-home --uid 1000 seqyard \
    && install -d -m 777 /workspace /workspace/runs /workspace/data /workspace/plugins
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1 MPLCONFIGDIR=/var/cache/matplotlib
# Seqyard sets these for itself. Here they cover any other program that is run in the image.
ENV ORT_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_TELEMETRY=1

# TensorFlow opens the CUDA libraries by name, so their folders join the loader's path.
# tensorflow-cpu exists for x86-64 alone; on Arm, tensorflow is the CPU build. Its C++ headers are not needed,
# and nor is onnxruntime's library for C.
# The serve variant downloads and converts nothing. In the others Matplotlib lists the fonts now, and not at each start.
ARG VARIANT=gpu
WORKDIR /opt/seqyard
COPY requirements.txt requirements-gpu.txt requirements-serve.txt ./
RUN case "${VARIANT}-$(uname -m)" in \
        gpu-*) cat requirements.txt requirements-gpu.txt ;; \
        cpu-x86_64) sed 's/^tensorflow==/tensorflow-cpu==/' requirements.txt ;; \
        cpu-*) cat requirements.txt ;; \
        serve-*) cat requirements-serve.txt ;; \
        *) echo "VARIANT should be gpu, cpu or serve; found ${VARIANT}" >&2; exit 2 ;; \
    esac > installed.txt \
    && pip install --no-cache-dir --quiet --requirement installed.txt \
    && rm -rf /opt/venv/lib/python3*/site-packages/tensorflow/include \
        /opt/venv/lib/python3*/site-packages/onnxruntime/capi/libonnxruntime.so* \
    && find /opt/venv -type d -path "*/nvidia/*/lib" > /etc/ld.so.conf.d/cuda-wheels.conf \
    && ldconfig \
    && install -d -m 777 "${MPLCONFIGDIR}" \
    && if [ "${VARIANT}" = serve ]; then \
        pip uninstall --quiet --yes hf-xet huggingface-hub \
        && rm -r /opt/venv/lib/python3*/site-packages/onnxruntime/{quantization,tools,transformers} \
        && find /opt/venv -type d -name tests -prune -exec rm -r {} +; \
    else python -c 'import matplotlib.font_manager'; fi

COPY pyproject.toml README.md ./
COPY app app
COPY plugins plugins
COPY configs configs
RUN pip install --no-cache-dir --quiet --no-deps . && rm -rf build ./*.egg-info

# A user given by --user has no home of its own, and Keras writes its settings there.
# No VOLUME is declared, as one for runs would hide that folder of a mounted /workspace.
ENV HOME=/tmp SEQYARD_CACHE=/workspace/.cache HF_HOME=/workspace/.cache/huggingface \
    CUDA_CACHE_PATH=/workspace/.cache/cuda SEQYARD_IMAGE=${VARIANT} NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /workspace
EXPOSE 6006 8000
# Only the serve variant is expected to be listening. Give SEQYARD_HEALTH_PORT with another --port.
HEALTHCHECK --start-period=30s CMD ["sh", "-c", "[ $SEQYARD_IMAGE != serve ] || python -c \"import http.client as h; \
c = h.HTTPConnection('127.0.0.1', ${SEQYARD_HEALTH_PORT:-8000}); c.request('GET', '/health'); exit(c.getresponse().status != 200)\""]
# Process 1 ignores a signal that it has no handler for, so tini passes `docker stop` on.
ENTRYPOINT ["tini", "-s", "--", "seqyard"]
CMD ["--help"]
