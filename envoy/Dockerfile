# The toolgate command, with the module inside it. From the repository's root:
#   docker build --file envoy/Dockerfile --tag toolgate .
FROM docker.io/library/rust:1.95-bookworm AS build
RUN rustup target add wasm32-wasip1
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/cli --root /toolgate

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /toolgate/bin/toolgate /usr/local/bin/toolgate
ENTRYPOINT ["/usr/local/bin/toolgate"]
