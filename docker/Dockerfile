# Build from the repository's root: docker build -f docker/Dockerfile .
FROM python:3.14-slim AS build
RUN pip install --no-cache-dir "uv>=0.8"
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
COPY recsys recsys
COPY flows flows
COPY expectations expectations
COPY deployments deployments
ENV UV_PROJECT_ENVIRONMENT=/opt/recsys
RUN uv sync --frozen --no-dev --no-editable --extra gs --extra mysql --extra postgres --extra s3 --extra text

FROM python:3.14-slim
# Volumes take the owner of the folders that they are mounted on.
RUN useradd --create-home --uid 1000 recsys \
    && install -d -o recsys /data/workspace /data/artifacts
COPY --from=build /opt/recsys /opt/recsys
COPY deployments/prefect.yaml /opt/recsys/prefect.yaml
ENV PATH=/opt/recsys/bin:$PATH \
    HF_HOME=/data/workspace/.huggingface \
    NUMBA_CACHE_DIR=/data/workspace/.numba \
    RECSYS_WORKSPACE=/data/workspace
USER 1000
WORKDIR /home/recsys
CMD ["recsys", "--help"]
