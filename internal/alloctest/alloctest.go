// Package alloctest checks in tests that memory grows no faster than the input.
package alloctest

import (
	"runtime"
	"testing"
)

// allowance covers what any input may cost: buffers, a gzip window, small tables
// built on first use, and the fuzzing engine's own goroutines.
const allowance = 4 << 20

// Check calls run once, and fails t if that allocates more than perByte times
// inputSize, plus a fixed allowance. It counts the whole process, so the test
// must not be parallel.
func Check(t testing.TB, inputSize, perByte int, run func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	got := float64(after.TotalAlloc - before.TotalAlloc)
	limit := float64(inputSize)*float64(perByte) + allowance
	if got > limit {
		t.Errorf("an input of %d bytes allocated %.0f, want at most %.0f", inputSize, got, limit)
	}
}
