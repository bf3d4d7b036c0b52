package a2afailure

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/certmagic"
	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

var errUnsafeStorage = errors.New("on any storage module but file_system, tasks can run twice or be lost; " +
	"add the global option `a2a_failure { store postgres <url> }`, or write `storage file_system <path>` in recover, " +
	"and copy your records there with `caddy a2a-failure import`")

// store returns nil if nothing is to be stored. global may be nil.
func (h *Handler) store(ctx caddy.Context, global task.Store) (task.Store, error) {
	own := new(config.Recover)
	if h.StoringOption() == "" {
		return nil, nil
	}
	if h.Recovers() {
		own = h.Retry.Recover
	}
	switch name := gjson.GetBytes(own.Storage, "module").Str; {
	case own.Storage == nil && global != nil:
		return global, nil
	case own.Storage == nil:
		return h.onSQLite(ctx.Storage())
	case name != "file_system": // It is not loaded, since it might connect.
		return nil, fmt.Errorf("recover cannot use the storage %q: %w", name, errUnsafeStorage)
	}
	module, err := ctx.LoadModule(own, "Storage")
	if err != nil {
		return nil, fmt.Errorf("recover's storage: %w", err)
	}
	storage, err := module.(caddy.StorageConverter).CertMagicStorage()
	if err != nil {
		return nil, fmt.Errorf("recover's storage: %w", err)
	}
	return h.onSQLite(storage)
}

// onSQLite returns the store in a file storage's folder.
func (h *Handler) onSQLite(storage certmagic.Storage) (task.Store, error) {
	files, isFiles := storage.(*certmagic.FileStorage)
	if !isFiles {
		return nil, fmt.Errorf("%s cannot use Caddy's storage, which is a %T: %w", h.StoringOption(), storage, errUnsafeStorage)
	}
	root, err := filepath.Abs(files.Path)
	if err != nil {
		return nil, err
	}
	h.database = h.leases.sqlite(root, h.KeepTime())
	return h.database.store, nil
}
