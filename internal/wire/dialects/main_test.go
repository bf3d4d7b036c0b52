package dialects

import (
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
)

// TestMain compiles the built-in rules first, so that no test of allocations counts them against its input.
func TestMain(m *testing.M) {
	new(classify.Classifier).Classify(classify.Evidence{Text: "rate limit"})
	m.Run()
}
