package a2afailure

import (
	"errors"
	"fmt"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/certmagic"
	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/files"
)

var errUnsafeStorage = errors.New("on any storage module but file_system, tasks can run twice or be lost; " +
	"add the global option `a2a_failure { store postgres <url> }`, or write `storage file_system <path>` in recover, " +
	"and copy your records there with `caddy a2a-failure import`")

// recoveryStore returns nil if nothing is to be stored. global may be nil.
func (h *Handler) recoveryStore(ctx caddy.Context, global task.Store) (task.Store, error) {
	if h.Retry == nil || h.Retry.Recover == nil || h.DryRun {
		return nil, nil
	}
	own := h.Retry.Recover
	switch name := gjson.GetBytes(own.Storage, "module").Str; {
	case own.Storage == nil && global != nil:
		return global, nil
	case own.Storage == nil:
		return onFiles(ctx.Storage())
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
	return onFiles(storage)
}

func onFiles(storage certmagic.Storage) (task.Store, error) {
	if _, isFiles := storage.(*certmagic.FileStorage); !isFiles {
		return nil, fmt.Errorf("recover cannot use Caddy's storage, which is a %T: %w", storage, errUnsafeStorage)
	}
	return files.New(storage), nil
}
