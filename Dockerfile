FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/weir ./cmd/weir \
    && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/weir /usr/bin/weir
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
# On this address weir refuses to start without WEIR_REQUIREPASS or client certificates.
# The data is one level down, as a volume's root may hold lost+found.
ENV WEIR_BIND=0.0.0.0 WEIR_DIR=/data/weir
VOLUME /data
EXPOSE 6390
ENTRYPOINT ["/usr/bin/weir"]
CMD ["serve"]
