FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# For workers: --build-arg FEATURES=temporal
ARG FEATURES=""
RUN cargo build --release --locked --features "$FEATURES"

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /data remand
COPY --from=build /src/target/release/remand /usr/local/bin/remand
USER remand
ENV REMAND_HOME=/data/remand HF_HOME=/data/models
VOLUME /data
EXPOSE 8787
ENTRYPOINT ["remand"]
# The server refuses this address unless REMAND_API_KEYS is set.
CMD ["serve", "--listen", "0.0.0.0:8787"]
