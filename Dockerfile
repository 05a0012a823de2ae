# Any Debian-family image with Python 3.11 to 3.13, its venv module and its headers.
ARG BASE_IMAGE=python:3.13-slim-bookworm

FROM ${BASE_IMAGE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source

# Dependencies come first, so that a change to the source does not fetch them again.
COPY requirements/ requirements/
RUN python3 -m venv /opt/build && /opt/build/bin/pip install -r requirements/build.txt \
 && python3 -m venv /opt/nearkin && /opt/nearkin/bin/pip install -r requirements/runtime.txt

COPY . .
RUN PATH=/opt/build/bin:$PATH pip wheel --no-build-isolation --no-deps --wheel-dir /wheel . \
 && /opt/nearkin/bin/pip install --no-deps /wheel/*.whl \
 && /opt/nearkin/bin/pip check

FROM ${BASE_IMAGE}
RUN groupadd --gid 10001 nearkin \
 && useradd --uid 10001 --gid nearkin --home-dir /data --shell /usr/sbin/nologin nearkin \
 && install -d -m 700 -o nearkin -g nearkin /data
COPY --from=build /opt/nearkin /opt/nearkin

# A published port reaches no loopback listener. On this address, Nearkin insists on a key.
ENV PATH=/opt/nearkin/bin:$PATH NEARKIN_HOST=0.0.0.0 NEARKIN_PORT=8000 NEARKIN_DATA_DIR=/data
# By number, so that an orchestrator can tell that it is not root.
USER 10001:10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python3", "-c", "\
import http.client, sys; \
from nearkin.ports import local_port; \
api = http.client.HTTPConnection('127.0.0.1', int(local_port()), timeout=4); \
api.request('GET', '/readyz'); \
sys.exit(api.getresponse().status != 200)"]
ENTRYPOINT ["nearkin"]
CMD ["serve"]
