// Built with scenes.go: Go's own profiler writes to $PROFILE, if that is set.
package main

import (
	"os"
	"runtime/pprof"
)

//go:noinline
func most(n int) { leaf(6 * n) }

//go:noinline
func some(n int) { (&worker{3 * n}).work() }

//go:noinline
func least(n int) { generic(&worker{n}, "") }

var random uint32 = 1

// Rounds vary in length, so that they cannot fall in step with a profiler's timer.
//
//go:noinline
func shares() {
	random = random*1664525 + 1013904223
	n := int(random >> 14)
	most(n)
	some(n)
	least(n)
}

func init() {
	scenes["shares"] = shares
	if file, err := os.Create(os.Getenv("PROFILE")); err == nil {
		pprof.StartCPUProfile(file)
		atExit = pprof.StopCPUProfile
	}
}
