package a2afailure

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	_ "github.com/caddyserver/caddy/v2/modules/filestorage"
	"github.com/caddyserver/certmagic"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/sqlite"
)

func TestWhereRecoverStores(t *testing.T) {
	const own = `{"retry":{"recover":{"storage":{"module":"file_system","root":"ROOT/own"}}}}`
	for _, c := range []struct {
		handler   string
		hasGlobal bool
		want      string
	}{
		{`{"retry":{}}`, true, "nowhere"},
		{`{"retry":{"recover":{}}}`, false, "caddy"},
		{`{"retry":{"recover":{}}}`, true, "global"},
		{own, false, "own"},
		{own, true, "own"},
		{`{"retry":{"recover":{"storage":{"module":"tape"}}}}`, true, "refused"},
		{`{"retry":{"recover":{"storage":{"module":"tape"}}},"dry_run":true}`, false, "nowhere"},
	} {
		root := t.TempDir()
		ctx, err := caddy.ProvisionContext(&caddy.Config{StorageRaw: fmt.Appendf(nil, `{"module":"file_system","root":%q}`, filepath.Join(root, "caddy"))})
		if err != nil {
			t.Fatal(err)
		}
		h := Handler{leases: new(leases)}
		if err := json.Unmarshal([]byte(strings.Replace(c.handler, "ROOT", filepath.ToSlash(root), 1)), &h); err != nil {
			t.Fatal(err)
		}
		var global task.Store
		if c.hasGlobal {
			global = sqlite.Open(sqlite.Options{Root: filepath.Join(root, "global")})
		}
		got := "nowhere"
		switch store, err := h.store(ctx, global); {
		case errors.Is(err, errUnsafeStorage):
			got = "refused"
		case err != nil:
			t.Fatal(err)
		case store != nil:
			got = directoryWrittenBy(t, store, root)
		}
		if err := h.leases.release(); err != nil {
			t.Error(err)
		}
		if got != c.want {
			t.Errorf("%s, global store %t: got %s, want %s", c.handler, c.hasGlobal, got, c.want)
		}
	}
}

func directoryWrittenBy(t *testing.T, store task.Store, root string) string {
	t.Helper()
	if _, err := store.Swap(t.Context(), task.KeyOf("agent", task.Contexts, "id"), nil, task.Item{Value: []byte("{}"), Expires: time.Now().Add(time.Hour)}); err != nil {
		t.Fatal(err)
	}
	written, err := os.ReadDir(root)
	if err != nil || len(written) != 1 {
		t.Fatalf("it wrote %v (%v)", written, err)
	}
	return written[0].Name()
}

func TestAnInheritedStorageMustBeFiles(t *testing.T) {
	type tape struct{ certmagic.Storage }
	if _, err := new(Handler).onSQLite(tape{}); !errors.Is(err, errUnsafeStorage) {
		t.Errorf("got %v", err)
	}
}
