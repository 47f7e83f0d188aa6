# Any image with Python 3.11 or later as python3, its venv module, and glibc.
ARG BASE=docker.io/library/python:3.11-slim

FROM ${BASE} AS build
WORKDIR /source
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY requirements requirements
# Two environments, so that tenure's holds neither pip nor the build backend.
# Wheels only: building a dependency from source would fetch tools that are not locked.
RUN python3 -m venv /tools \
 && python3 -m venv --without-pip /opt/tenure \
 && /tools/bin/pip install --require-hashes --only-binary=:all: -r requirements/build.txt \
 && /tools/bin/pip --python /opt/tenure/bin/python install --no-compile \
      --require-hashes --only-binary=:all: -r requirements/runtime.txt
COPY pyproject.toml README.md ./
COPY scheduler scheduler
RUN /tools/bin/hatchling build --target wheel \
 && /tools/bin/pip --python /opt/tenure/bin/python install --no-compile --no-index dist/*.whl

FROM ${BASE}
COPY --from=build /opt/tenure /opt/tenure
# A read-only root cannot cache bytecode, and slim images lack even the standard library's.
# It is not tied to the sources' times, which a builder may change when it packs a layer.
RUN python3 -m compileall -q -f -j0 --invalidation-mode=unchecked-hash -x '/tests?/' \
      /opt/tenure/lib "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
ENV PATH=/opt/tenure/bin:$PATH
# A number, or the kubelet cannot verify runAsNonRoot.
USER 65532:65532
EXPOSE 10251
ENTRYPOINT ["tenure"]
CMD ["run", "--listen=:10251"]
