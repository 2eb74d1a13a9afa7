# One image for replicas, and for the workers of pools with runtime = "docker". From the root of the checkout:
#   docker build -f deploy/Dockerfile -t envwire --build-arg EXTRAS=gymnasium .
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
COPY deploy/health.py /opt/envwire/health.py

# Only /tmp need be writable. To add libraries, go back to `USER root`: pip refuses to put them in this home.
ENV HOME=/tmp USER=envwire PIP_USER=false
USER 10001:10001
WORKDIR /srv/envwire
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=10s --start-period=10m CMD ["python3", "/opt/envwire/health.py"]
ENTRYPOINT ["envwire", "serve", "--listen", "0.0.0.0:50051"]
