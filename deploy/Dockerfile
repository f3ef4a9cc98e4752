# From the checkout's top: docker build --file deploy/Dockerfile --target web|cpu|cuda .
FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/vestige/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    HOME=/tmp \
    VESTIGE_HOME=/var/lib/vestige/home \
    VESTIGE_KEY_FOLDER=/var/lib/vestige/keys \
    VESTIGE_PRODUCTION=1 \
    VESTIGE_LOG_FORMAT=json
RUN useradd --uid 10001 --user-group --no-create-home vestige \
    && install -d -o vestige -g vestige -m 700 "$VESTIGE_HOME" "$VESTIGE_KEY_FOLDER"
ENTRYPOINT ["vestige"]

FROM base AS packages
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/requirements.lock
WORKDIR /src
COPY . .
RUN python -m venv /opt/vestige && pip install '.[postgres,redis]'

FROM packages AS cpu-packages
# PyPI's torch brings 3 GB of CUDA libraries. Name an index of CPU builds to do without them.
ARG CPU_TORCH_INDEX=""
RUN if [ -n "$CPU_TORCH_INDEX" ]; then pip install --no-deps --index-url "$CPU_TORCH_INDEX" torch==2.13.0; fi \
    && pip install '.[models]'

FROM packages AS cuda-packages
# faiss-gpu is built for CUDA 12, and torch for 13. Searches run on the other queue anyway.
RUN pip install '.[models]'

FROM base AS worker
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-dejavu-core fonts-noto-cjk \
        fonts-noto-core libgl1 libglib2.0-0 libharfbuzz-subset0 libpango-1.0-0 libpangoft2-1.0-0 \
    && rm -rf /var/lib/apt/lists/*
USER 10001
CMD ["worker"]

FROM worker AS cpu
COPY --from=cpu-packages /opt/vestige /opt/vestige

# torch brings CUDA's libraries with it. The host gives the driver.
FROM worker AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility VESTIGE_DEVICE=cuda
COPY --from=cuda-packages /opt/vestige /opt/vestige

FROM base AS web
COPY --from=packages /opt/vestige /opt/vestige
USER 10001
EXPOSE 8000
CMD ["serve", "--proxy", "*"]
