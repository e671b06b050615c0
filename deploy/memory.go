package deploy

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"time"
)

// usualMemory is what the Go runtime keeps to while little is live. The program's own code comes on top.
const usualMemory = 420 << 20

// LimitMemory makes the process collect garbage sooner than Go would, until ctx ends. That also empties the embedded
// server's cache, which would else grow with the heap and the heap with it. The limit rises with what is live, so
// that huge rows cost memory rather than all the CPU. GOMEMLIMIT takes its place.
func LimitMemory(ctx context.Context) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	// A dropped cache counts as live for two more collections, so only what has stayed live for a second raises the limit.
	var recent [5]uint64
	for i, ticks := 0, time.Tick(250*time.Millisecond); ; i++ {
		metrics.Read(live)
		recent[i%len(recent)] = live[0].Value.Uint64()
		debug.SetMemoryLimit(max(usualMemory, int64(slices.Min(recent[:]))*7/6))
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}
