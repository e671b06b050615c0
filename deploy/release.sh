#!/usr/bin/env bash
# Builds bin/release: a static archive for each platform, and their checksums.
# VERSION names the release, and PLATFORMS can narrow the list.
set -euo pipefail
cd "$(dirname "$0")/.."
version=${VERSION:-$(git describe --tags --always --dirty)}
out=bin/release
export CGO_ENABLED=0 COPYFILE_DISABLE=1 # the second keeps macOS's tar from adding files of its own

rm -rf "$out"
for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
  export GOOS=${platform%/*} GOARCH=${platform#*/}
  name=jetcdc-$version-$GOOS-$GOARCH
  go build -trimpath -ldflags "-s -w -X main.release=$version" -o "$out/$name/jetcdc" ./cmd/jetcdc
  cp -R LICENSE README.md CHANGELOG.md docs "$out/$name"

  # The libraries in the program ask that their licences go with it.
  {
    echo "go $(go env GOROOT)"
    go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/jetcdc | sort -u
  } | while read -r module folder; do
    find "$folder" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copying*' \) | sort | while read -r file; do
      printf '\n===== %s: %s\n\n' "$module" "${file##*/}"
      cat "$file"
    done
  done > "$out/$name/THIRD-PARTY-LICENSES"

  tar -C "$out" -czf "$out/$name.tar.gz" "$name"
  rm -r "${out:?}/$name"
done
cd "$out"
checksum() { if command -v sha256sum > /dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi; }
checksum jetcdc-*.tar.gz | tee SHA256SUMS
