// Package sqlite is the [task.Store] in a file on this machine, which several processes may share.
//
// It promises that a write is on disk before it is reported done, and that a file which it cannot use is an error
// and is left as it is. Nothing is created until there is something to store.
//
// Start with [Store]. database.go opens the file, queue.go lets writes share a commit, and files.go takes in the files of earlier formats.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"time"

	"go.uber.org/zap"
	driver "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/statements"
)

// Options say which store to open.
type Options struct {
	// Root is the folder of a Caddy file storage.
	Root string
	// KeepOfFiles, unless nil, has the store take in the files of formats 1 and 2, and remove them.
	// It returns how long to keep a record that states no expiry.
	KeepOfFiles func() time.Duration
	// Logger returns the log for those files, which may change at a reload. It is needed only with KeepOfFiles.
	Logger func() *zap.Logger
}

// Store implements [task.Store]. Reads have a queue of their own, so that they never wait for a commit.
type Store struct {
	database      *database
	reads, writes queue
}

// Open does not touch the disk. The store closes itself once nothing refers to it, so a call that outlives its configuration can go on using it.
func Open(options Options) *Store {
	database := newDatabase(options)
	s := &Store{database: database}
	s.reads.run = database.read
	s.writes.run = database.write
	runtime.AddCleanup(s, func(pool *sql.DB) { go pool.Close() }, database.pool) //nolint:errcheck // Nothing is left to commit.
	return s
}

// Exists reports whether the database has been created. It reports true if that cannot be told.
func (s *Store) Exists() bool { return s.database.exists() }

// Prepare opens the database if there is one, and takes in any files. Every other method does so too if need be.
func (s *Store) Prepare(ctx context.Context) error {
	return s.do(ctx, &s.reads, func(*connection) error { return nil })
}

// CloseIdle closes the file, unless it is in use. A later call opens it again.
func (s *Store) CloseIdle() { s.database.closeIdle() }

func (s *Store) do(ctx context.Context, queue *queue, work func(*connection) error) error {
	err := queue.do(ctx, work)
	if err == nil {
		return nil
	}
	if isBusy(err) {
		err = fmt.Errorf("%w: %w", task.ErrLock, err)
	}
	return fmt.Errorf("%s: %w", s.database.file, err)
}

func isBusy(err error) bool {
	refusal, isRefusal := errors.AsType[*driver.Error](err)
	return isRefusal && refusal.Code()&0xff == sqlite3.SQLITE_BUSY
}

// exec returns how many rows a statement has changed.
func (s *Store) exec(ctx context.Context, statement statements.Statement) (int64, error) {
	var changed int64
	err := s.do(ctx, &s.writes, func(c *connection) (err error) {
		changed, err = c.exec(statement)
		return err
	})
	if err != nil {
		return 0, err // The work may still be going on.
	}
	return changed, nil
}

// Get implements [task.Store].
func (s *Store) Get(ctx context.Context, key task.Key) ([]byte, error) {
	var value sql.Null[[]byte]
	err := s.do(ctx, &s.reads, func(c *connection) error {
		return c.query(statements.Get(key), func(rows *sql.Rows) error {
			if !rows.Next() {
				return rows.Err()
			}
			return rows.Scan(&value)
		})
	})
	switch {
	case err != nil, !value.Valid:
		return nil, err
	case value.V == nil:
		return []byte{}, nil // An empty value is a damaged item, and not none.
	}
	return value.V, nil
}

// Swap implements [task.Store].
func (s *Store) Swap(ctx context.Context, key task.Key, old []byte, item task.Item) (bool, error) {
	changed, err := s.exec(ctx, statements.Swap(key, old, item.Value, item.Expires.UnixMilli()))
	return changed == 1, err
}

// Delete implements [task.Store].
func (s *Store) Delete(ctx context.Context, key task.Key) (bool, error) {
	// Most deletes find nothing, and a read learns that without the lock for writing.
	value, err := s.Get(ctx, key)
	if value == nil {
		return false, err
	}
	deleted, err := s.exec(ctx, statements.Delete(key))
	return deleted == 1, err
}

// List implements [task.Store].
func (s *Store) List(ctx context.Context, after task.Key, limit int) ([]task.Listed, error) {
	var items []task.Listed
	err := s.do(ctx, &s.reads, func(c *connection) error {
		return c.query(statements.List(after, limit), func(rows *sql.Rows) (err error) {
			items, err = statements.Listed(rows)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

// Sweep implements [task.Store].
func (s *Store) Sweep(ctx context.Context) error {
	const sweep = `DELETE FROM a2a_failure_items WHERE rowid IN (SELECT rowid FROM a2a_failure_items WHERE expires < $1 LIMIT $2)`
	for s.Exists() {
		deleted, err := s.exec(ctx, statements.Statement{SQL: sweep, Arguments: []any{time.Now().UnixMilli(), statements.SweepBatch}})
		if err != nil || deleted < statements.SweepBatch {
			return err
		}
	}
	return nil
}

// ClockOffset implements [task.Store]. All who share the file have this machine's clock.
func (*Store) ClockOffset() time.Duration { return 0 }
