# A worker's image, for pools with runtime = "docker". From the root of the checkout:
#   docker build -f deploy/Dockerfile -t envwire-worker --build-arg EXTRAS=gymnasium .
# BASE needs a python3 of 3.10 or later, with pip.
ARG BASE=python:3.12-slim

FROM ${BASE} AS wheel
COPY pyproject.toml README.md LICENSE /source/
COPY client /source/client
COPY server /source/server
COPY adapters /source/adapters
RUN python3 -m pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source

FROM ${BASE}
ARG EXTRAS=server
COPY --from=wheel /wheel /wheel
RUN python3 -m pip install --no-cache-dir "$(echo /wheel/*.whl)[server,${EXTRAS}]"
