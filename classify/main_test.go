package classify

import (
	"testing"
)

// TestMain compiles the built-in rules first, so that no test of allocations counts them against its input.
func TestMain(m *testing.M) {
	new(Classifier).Classify(Evidence{Text: "rate limit"})
	m.Run()
}
