FROM python:3.14-slim

# PyTorch's build for CPUs by default. With an empty value, pip takes the CUDA build, which is several GB.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/constraints.txt MPLCONFIGDIR=/tmp/matplotlib

# On a GPU, Triton builds its launchers with a C compiler.
RUN if [ -z "$TORCH_INDEX" ]; then \
      apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev && rm -r /var/lib/apt/lists/*; \
    fi
COPY constraints.txt /src/
RUN pip install torch ${TORCH_INDEX:+--extra-index-url $TORCH_INDEX}
COPY . /src
RUN pip install '/src[s3]' && useradd --uid 10001 --create-home tastemix && install -d -o tastemix /data

USER 10001
WORKDIR /data
CMD ["tastemix", "--help"]
