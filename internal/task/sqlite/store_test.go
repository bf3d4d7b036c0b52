package sqlite_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/sqlite"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/tasktest"
)

// keep outlasts the samples' age.
const keep = 100 * 365 * 24 * time.Hour

func options(root string, logger *zap.Logger) sqlite.Options {
	return sqlite.Options{Root: root, KeepOfFiles: func() time.Duration { return keep }, Logger: func() *zap.Logger { return logger }}
}

func open(t testing.TB, root string) *sqlite.Store {
	store := sqlite.Open(options(root, zap.NewNop()))
	t.Cleanup(store.CloseIdle)
	return store
}

func fileIn(root string) string { return filepath.Join(root, task.Root, sqlite.FileName) }

func keyOf(id string) task.Key { return task.KeyOf("agent", task.Claims, id) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func insert(t testing.TB, store task.Store, id string, value []byte) error {
	_, err := store.Swap(t.Context(), keyOf(id), nil, task.Item{Value: value, Expires: time.Now().Add(time.Hour)})
	return err
}

func TestConformance(t *testing.T) {
	root := filepath.Join(t.TempDir(), "a folder?with#odd%20signs")
	tasktest.CheckStore(t, open(t, root), open(t, root))
}

func TestNothingIsCreatedUntilAWriteAndThenOnlyForTheOwner(t *testing.T) {
	root := t.TempDir()
	store := open(t, root)
	must(t, store.Prepare(t.Context()))
	must(t, store.Sweep(t.Context()))
	value, err := store.Get(t.Context(), keyOf("a"))
	must(t, err)
	existed, err := store.Delete(t.Context(), keyOf("a"))
	must(t, err)
	if created, _ := os.ReadDir(root); value != nil || existed || len(created) > 0 {
		t.Fatalf("an empty store gave %q, and created %v", value, created)
	}

	must(t, insert(t, open(t, root), "a", []byte("another process's")))
	if value, err := store.Get(t.Context(), keyOf("a")); string(value) != "another process's" {
		t.Errorf("got %q and %v once there was a database", value, err)
	}
	created, _ := filepath.Glob(filepath.Join(root, task.Root, "*"))
	for _, name := range append(created, filepath.Join(root, task.Root)) {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("others can use %s (%v)", name, err)
		}
	}
}

func TestAFileThatCannotBeUsedIsAnErrorAndIsLeft(t *testing.T) {
	for cause, spoil := range map[string]func(file string, content []byte){
		"not a database": func(file string, _ []byte) { must(t, os.WriteFile(file, bytes.Repeat([]byte("text "), 1000), 0o600)) },
		"malformed":      func(file string, content []byte) { must(t, os.WriteFile(file, content[:len(content)/2], 0o600)) },
		"version 99": func(file string, _ []byte) {
			database, err := sql.Open("sqlite", file)
			must(t, err)
			_, err = database.ExecContext(t.Context(), "PRAGMA user_version = 99")
			must(t, err)
			must(t, database.Close())
		},
	} {
		root := t.TempDir()
		file := fileIn(root)
		first := open(t, root)
		must(t, insert(t, first, "a", []byte("value")))
		first.CloseIdle()
		healthy, err := os.ReadFile(file)
		must(t, err)
		spoil(file, healthy)
		before, _ := os.ReadFile(file)

		store := open(t, root)
		_, getErr := store.Get(t.Context(), keyOf("a"))
		for _, err := range []error{getErr, insert(t, store, "b", []byte("value")), store.Sweep(t.Context())} {
			if text := fmt.Sprint(err); !strings.Contains(text, file) || !strings.Contains(text, cause) {
				t.Errorf("%s: got the error %v", cause, err)
			}
		}
		store.CloseIdle()
		if after, _ := os.ReadFile(file); !bytes.Equal(before, after) {
			t.Errorf("%s: the file was changed", cause)
		}

		must(t, os.WriteFile(file, healthy, 0o600))
		if value, err := store.Get(t.Context(), keyOf("a")); string(value) != "value" {
			t.Errorf("%s: got %q and %v after the file was restored", cause, value, err)
		}
	}
}

func BenchmarkGet(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		root := b.TempDir()
		store := open(b, root)
		must(b, insert(b, store, "first", []byte("{}")))
		// One transaction fills it, since the store would commit each.
		database, err := sql.Open("sqlite", fileIn(root))
		must(b, err)
		transaction, err := database.BeginTx(b.Context(), nil)
		must(b, err)
		for i := range size {
			_, err := transaction.ExecContext(b.Context(), "INSERT INTO a2a_failure_items VALUES (?, zeroblob(250), 0)", keyOf(fmt.Sprint(i)).Path())
			must(b, err)
		}
		must(b, transaction.Commit())
		must(b, database.Close())
		for kind, prefix := range map[string]string{"hit": "", "miss": "absent"} {
			b.Run(fmt.Sprintf("%s/%d", kind, size), func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					if value, err := store.Get(b.Context(), keyOf(fmt.Sprint(prefix, i%size))); err != nil || (value == nil) != (kind == "miss") {
						b.Fatal(value, err)
					}
				}
			})
		}
	}
}
