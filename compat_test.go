package a2afailure_test

import (
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
)

// The docs show these names to callers written in Go. example_test.go has those for building a handler.
func TestACallerCanReadAClassAsTheDocsShow(t *testing.T) {
	var class classify.Class
	if class, _ = classify.FromMetadata(map[string]any{"a2a-rust.com/failure": "transient"}); class != classify.Transient {
		t.Errorf("from a task's metadata: got %q", class)
	}
	if class, _ = classify.FromMetadata(map[string]string{"a2a-rust.com/failure": "policy-refusal"}); class != classify.PolicyRefusal {
		t.Errorf("from an ErrorInfo's: got %q", class)
	}
}
