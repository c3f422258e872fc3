# Every dependency has wheels for amd64 and arm64, so nothing is compiled.
FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/app
COPY requirements.lock /src/
RUN /opt/app/bin/pip install --no-cache-dir --only-binary :all: --require-hashes --requirement /src/requirements.lock
COPY pyproject.toml README.md LICENSE /src/
COPY operator /src/operator
RUN /opt/app/bin/pip install --no-cache-dir --no-deps /src

FROM python:3.11-slim-bookworm
COPY --from=build /opt/app /opt/app
ENV PATH=/opt/app/bin:$PATH
USER 65532
ENTRYPOINT ["pulsar-operator"]
