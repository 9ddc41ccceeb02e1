// Built with scenes.go: Go's own profiler writes to $PROFILE, if that is set.
package main

import (
	"os"
	"runtime/pprof"
)

//go:noinline
func most() { leaf(600000) }

//go:noinline
func some() { (&worker{300000}).work() }

//go:noinline
func least() { generic(&worker{100000}, "") }

//go:noinline
func shares() {
	most()
	some()
	least()
}

func init() {
	scenes["shares"] = shares
	if file, err := os.Create(os.Getenv("PROFILE")); err == nil {
		pprof.StartCPUProfile(file)
		atExit = pprof.StopCPUProfile
	}
}
