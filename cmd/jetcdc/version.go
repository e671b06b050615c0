package main

import (
	"runtime/debug"
)

// release is set by the linker in a released program.
var release string

// version is the release, or else what the Go tool has noted of the checkout.
func version() string {
	if build, known := debug.ReadBuildInfo(); known && release == "" {
		return build.Main.Version
	}
	return release
}
