FROM python:3.14-slim AS base
ENV PATH=/opt/abreast/venv/bin:$PATH ABREAST_PROGRAMS_DIR=/opt/abreast/programs

FROM base AS build
WORKDIR /source
COPY requirements.lock .
RUN python -m venv /opt/abreast/venv && pip install --no-cache-dir --no-deps --only-binary=:all: -r requirements.lock
COPY . .
# Node builds the page and stays behind. PostgreSQL goes along, for the database and for backups.
RUN ABREAST_PROGRAMS_DIR=/tmp/node pip install --no-cache-dir --no-deps --no-build-isolation .
RUN python -c "from abreast.core import programs; programs.ensure_installed(programs.POSTGRESQL)"

FROM base
COPY --from=build /opt/abreast /opt/abreast
RUN useradd --uid 1000 --home-dir /data abreast && install -d -o abreast -m 700 /data
USER abreast
WORKDIR /data
ENV ABREAST_DATA_DIR=/data ABREAST_HOST=0.0.0.0 ABREAST_LOG__FORMAT=json ABREAST_LOG__LEVEL=info
VOLUME /data
EXPOSE 8321
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8321); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["abreast"]
CMD ["serve", "--no-browser"]
