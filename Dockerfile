# For those who build with Docker. `make image` needs no daemon.
# `docker build` makes this machine's architecture. This makes both, and Go cross-compiles, so it needs no emulator:
#   docker buildx build --platform linux/amd64,linux/arm64 --tag REGISTRY/NAME:TAG --push .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
COPY manifests manifests
COPY pkg pkg
ARG TARGETARCH
ARG VERSION=v0.0.0-dev
RUN --mount=type=cache,target=/root/.cache/go-build CGO_ENABLED=0 GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X github.com/trainyard-dev/trainyard/internal/version.version=$VERSION" -o /out/ ./cmd/...

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/ /bin/
USER 65532:65532
CMD ["trainyard-controller"]
