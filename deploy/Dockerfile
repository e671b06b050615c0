# From the top of the repository: docker build --file deploy/Dockerfile --tag jetcdc .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/jetcdc ./cmd/jetcdc && mkdir /out/data

# This base has certificate authorities and time zones, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/jetcdc /usr/local/bin/jetcdc
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
WORKDIR /data
ENV XDG_CACHE_HOME=/data/cache
ENTRYPOINT ["/usr/local/bin/jetcdc"]
