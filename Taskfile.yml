version: "3"

tasks:
  build:
    desc: Build bin/jetcdc
    env:
      CGO_ENABLED: "0"
    cmds:
      - go build -o bin/jetcdc ./cmd/jetcdc

  test:
    desc: Run every test, against real servers
    cmds:
      - go test ./...

  lint:
    desc: Run go vet and golangci-lint
    cmds:
      - go vet ./...
      - go run ./bench/lint

  demo:
    desc: Run a pipeline from a throw-away MySQL into Iceberg
    cmds:
      - go run ./deploy/demo

  bench:
    desc: Time a snapshot beside mysqldump, and the transform stage
    cmds:
      - go run ./bench/speed {{.CLI_ARGS}}
      - go test ./stages/transform -run '^$' -bench . -cpu 1
