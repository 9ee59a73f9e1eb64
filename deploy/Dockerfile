# From the repository's root:
#   docker build -f deploy/Dockerfile -t oncopinion:0.1.0.dev0 .
#   docker build -f deploy/Dockerfile -t oncopinion:0.1.0.dev0-cuda --build-arg EXTRAS=production,cuda .
# CUDA's libraries come as wheels and the driver from the node, so both images have one base.
ARG BASE=debian:bookworm-slim
FROM $BASE

# Debian keeps only the newest version of a package, so a pin would soon fail.
# hadolint ignore=DL3008
RUN apt-get update --quiet \
 && apt-get install --quiet --yes --no-install-recommends ca-certificates python3 python3-venv \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --home-dir /tmp --no-create-home --shell /usr/sbin/nologin oncopinion \
 && install -d -m 700 -o oncopinion -g oncopinion /var/lib/oncopinion

ARG EXTRAS=production
# The root is read-only at run time, so the bytecode is compiled now. ONNX Runtime's CUDA
# provider is a fifth of the CPU image, and of no use there.
RUN --mount=type=bind,target=/source \
    python3 -m venv /tmp/tools \
 && /tmp/tools/bin/pip install --quiet --no-cache-dir --constraint /source/requirements.lock uv \
 && python3 -m venv --without-pip /opt/oncopinion \
 && /tmp/tools/bin/uv pip install --quiet --no-cache --compile-bytecode \
      --python /opt/oncopinion/bin/python --constraint /source/requirements.lock "/source[$EXTRAS]" \
 && rm -rf /tmp/tools \
 && case "$EXTRAS" in *cuda*) ;; \
      *) find /opt/oncopinion -name libonnxruntime_providers_cuda.so -delete ;; esac

COPY --chmod=755 deploy/check.py /opt/oncopinion/bin/oncopinion-check
COPY examples /opt/oncopinion/examples

ENV PATH=/opt/oncopinion/bin:/usr/local/bin:/usr/bin:/bin \
    ONCOPINION_HOME=/var/lib/oncopinion
WORKDIR /opt/oncopinion
USER 10001:10001
ENTRYPOINT ["oncopinion"]
CMD ["serve"]
