# From the repository's root: docker build --file deploy/Dockerfile --tag kontingent .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /usr/local/bin/kontingent /usr/local/bin/kontingent
ENV KONTINGENT_ENFORCER_ADDR=0.0.0.0:7400 KONTINGENT_CONTROL_ADDR=0.0.0.0:7401
EXPOSE 7400 7400/udp 7401
ENTRYPOINT ["kontingent"]
CMD ["serve"]
