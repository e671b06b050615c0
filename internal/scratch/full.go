package scratch

import (
	"strings"
	"syscall"
)

// IsDiskFull goes by an error's text, since not every library on the way to the disk keeps its chain.
func IsDiskFull(err error) bool {
	text := err.Error()
	return strings.Contains(text, syscall.ENOSPC.Error()) || strings.Contains(text, "disk is full")
}
