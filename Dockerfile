FROM python:3.13-slim AS build
RUN python -m venv /opt/restrap
WORKDIR /source
COPY requirements.txt .
RUN /opt/restrap/bin/pip install --no-cache-dir --requirement requirements.txt
COPY pyproject.toml README.md ./
COPY src src
COPY app app
COPY worker worker
RUN /opt/restrap/bin/pip install --no-cache-dir --no-deps .

FROM python:3.13-slim
# Redis is for `restrap serve`, the whole service in one container. Compose runs its own.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends redis-server \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home restrap \
    && install --directory --owner restrap --group restrap /data
COPY --from=build /opt/restrap /opt/restrap
# The cache is writable because a processor unlike the builder's needs the kernels compiled again.
ENV PATH=/opt/restrap/bin:$PATH NUMBA_CACHE_DIR=/home/restrap/kernels PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/restrap
RUN ["python", "-c", "from restrap.core.jit import load_kernels; load_kernels()"]
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/healthz', timeout=5)"]
CMD ["restrap", "serve", "--host", "0.0.0.0", "--data-dir", "/data"]
