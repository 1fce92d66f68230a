# docker build -t tensorgen .                       the CPU image
# docker build -t tensorgen:cuda --target cuda .    with CuPy and NVRTC; the NVIDIA runtime brings the driver
# Run either with -e TENSORGEN_PROCESSES=auto to serve from a process for each core.

# Any Debian-like image with python3 (3.10 to 3.14) and its venv module.
ARG BASE_IMAGE=python:3.12-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 TENSORGEN_CACHE_DIR=/opt/tensorgen/kernels
RUN python3 -m venv /opt/tensorgen
COPY LICENSE README.md pyproject.toml /src/
COPY client/tensorgen /src/client/tensorgen
COPY server/tensorgen_server /src/server/tensorgen_server
RUN /opt/tensorgen/bin/pip install "/src[tracing]"
# The kernels are cached for AVX2 and for AVX-512, and a start takes the better. Any other processor compiles its own.
RUN /opt/tensorgen/bin/tensorgen compile --cpu-target portable

FROM ${BASE_IMAGE} AS runtime
COPY --from=build /opt/tensorgen /opt/tensorgen
# With an arena for each thread, glibc would keep the freed pages of large requests several times over.
ENV PATH=/opt/tensorgen/bin:$PATH \
    MALLOC_ARENA_MAX=2 \
    TENSORGEN_LISTEN=[::]:50051 \
    TENSORGEN_METRICS_LISTEN=0.0.0.0:9090 \
    TENSORGEN_CACHE_DIR=/opt/tensorgen/kernels \
    TENSORGEN_CPU_TARGET=portable
USER 10001:10001
EXPOSE 50051 9090
HEALTHCHECK --interval=10s --timeout=10s --start-period=120s CMD ["tensorgen", "health"]
ENTRYPOINT ["tensorgen"]
CMD ["serve"]

FROM runtime AS cuda
# Installed in place, since a stage of its own would take another 3 GB of disk. pip finds tensorgen itself installed.
ARG CUDA_EXTRA=cuda12
USER 0
RUN pip install --no-cache-dir "tensorgen[${CUDA_EXTRA}]"
USER 10001:10001
# CuPy writes nothing to its cache folder, but needs one that exists.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    CUPY_CACHE_IN_MEMORY=1 \
    CUPY_CACHE_DIR=/tmp \
    TENSORGEN_DEVICE=cuda

FROM runtime AS cpu
