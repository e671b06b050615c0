//go:build !linux

package rig

import "os/exec"

// dieWithParent has no way to do so outside Linux.
func dieWithParent(*exec.Cmd) {}
