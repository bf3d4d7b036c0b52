package postgres_test

import (
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task/postgres"
)

// What needs a server is tested by `make cluster`.

func TestAURLIsRefusedIfItsPasswordWouldSpill(t *testing.T) {
	for url, isValid := range map[string]bool{
		"postgres://127.0.0.1/db":                true,
		"postgresql://user:secret@127.0.0.1/db":  true,
		"postgres://user:a%40b%2Fc@127.0.0.1/db": true,
		"postgres://127.0.0.1/db?user=me@server": true,
		"postgres://user:a@secret@127.0.0.1/db":  false,
		"postgres://user:12/secret@127.0.0.1/db": false,
		"postgres://user:/secret@127.0.0.1/db":   false,
	} {
		if err := postgres.CheckURL(url); (err == nil) != isValid {
			t.Errorf("%s: got %v, want it valid: %t", url, err, isValid)
		}
	}
}
