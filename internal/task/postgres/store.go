// Package postgres is the [task.Store] on PostgreSQL.
//
// It promises that a plain URL works: behind a pooler, after a failover, and whatever the server's synchronous_commit.
// Start with [Open], which has the defaults. schema.go makes the tables under an advisory lock, and clock.go learns the database's time.
package postgres

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/statements"
)

const (
	// defaultConnections is the pool's size unless the URL has pool_max_conns. pgx's own follows the CPUs, which say nothing of a wait for a commit.
	defaultConnections    = 16
	defaultConnectTimeout = 5 * time.Second
)

// ErrURL never quotes the URL, which may hold a password.
var ErrURL = errors.New("not a PostgreSQL URL such as postgres://user:password@host:5432/database?sslmode=verify-full; " +
	"percent-encode any @ / ? # or % in the password, and check that the files which it names exist")

// Store implements [task.Store].
type Store struct {
	pool   *pgxpool.Pool
	schema *schema
	clock  clock
}

// CheckURL reports whether Open would take url.
func CheckURL(url string) error {
	_, err := parse(url)
	return err
}

func parse(url string) (*pgxpool.Config, error) {
	if !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return nil, ErrURL
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil || spillsPassword(url) {
		return nil, ErrURL
	}
	if !strings.Contains(url, "pool_max_conns=") {
		config.MaxConns = defaultConnections
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = defaultConnectTimeout
	}
	if !strings.Contains(url, "default_query_exec_mode=") {
		// A pooler in transaction mode may run each statement on another connection, which lacks any that was prepared.
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	}
	if config.ConnConfig.ValidateConnect == nil {
		// A standby takes no write, and may lack a record that it would then report as absent.
		config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	config.MinConns = 0
	config.MinIdleConns = 0 // The pool would open those at once.
	return config, nil
}

// spillsPassword reports whether an @ or a / would put part of the password in the host or the database, which errors name.
func spillsPassword(url string) bool {
	_, rest, _ := strings.Cut(url, "://")
	rest, _, _ = strings.Cut(rest, "?")
	end := strings.LastIndex(rest, "@")
	return end >= 0 && strings.ContainsAny(rest[:end], "@/")
}

// Open does not connect. The store closes itself once nothing refers to it, so a call that outlives its configuration can go on using it.
// logger returns the log, which may change at a reload.
func Open(url string, logger func() *zap.Logger) (*Store, error) {
	config, err := parse(url)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, ErrURL
	}
	s := &Store{pool: pool, schema: &schema{pool: pool, logger: logger}}
	runtime.AddCleanup(s, func(pool *pgxpool.Pool) { go pool.Close() }, pool)
	return s, nil
}

// CloseIdle closes the connections that are open now. Later calls make new ones.
func (s *Store) CloseIdle() { s.pool.Reset() }

// Prepare connects, and creates or migrates the tables. Every other method does so too if need be.
func (s *Store) Prepare(ctx context.Context) error { return s.schema.ensure(ctx) }

// durably makes a change wait for the disk, even if the server's default is not to. It leaves any other setting, which is at least as strict.
// It is a part of the statement, because behind a pooler a session's setting may not reach the next statement.
const durably = ` RETURNING CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END`

// exec returns how many rows a statement has changed.
func (s *Store) exec(ctx context.Context, statement statements.Statement) (changed int64, err error) {
	err = s.try(ctx, false, func() error {
		tag, err := s.pool.Exec(ctx, statement.SQL+durably, statement.Arguments...)
		changed = tag.RowsAffected()
		return err
	})
	if err != nil {
		return 0, err
	}
	return changed, nil
}

const readOnlyTransaction = "25006"

// try runs a statement, and runs it once more after a fault that it has mended. A write is repeated only if it is sure to have had no effect.
func (s *Store) try(ctx context.Context, isRead bool, run func() error) (err error) {
	for range 2 {
		if err := s.schema.ensure(ctx); err != nil {
			return err
		}
		err = run()
		refusal, isRefusal := errors.AsType[*pgconn.PgError](err)
		_, neverConnected := errors.AsType[*pgconn.ConnectError](err)
		switch {
		case err == nil, ctx.Err() != nil, neverConnected:
			return err
		case isRefusal && refusal.Code == undefinedTable:
			s.schema.lose()
		case isRefusal && refusal.Code == readOnlyTransaction:
			s.pool.Reset() // The server is no longer the primary, and new connections look for the one that is.
		case isRefusal && refusal.SeverityUnlocalized == "ERROR":
			return err
		default:
			// The connection is lost. A restart of the database breaks the others too, and each would fail a call of its own.
			s.pool.Reset()
			if !isRead {
				return err
			}
		}
	}
	return err
}

// Get implements [task.Store].
func (s *Store) Get(ctx context.Context, key task.Key) (value []byte, err error) {
	get := statements.Get(key)
	err = s.try(ctx, true, func() error {
		var now time.Time
		asked := time.Now()
		err := s.pool.QueryRow(ctx, get.SQL+", clock_timestamp()", get.Arguments...).Scan(&value, &now)
		if err == nil {
			s.clock.observe(asked, now, time.Now())
		}
		return err
	})
	return value, err
}

// Swap implements [task.Store], in one statement.
func (s *Store) Swap(ctx context.Context, key task.Key, old []byte, item task.Item) (bool, error) {
	changed, err := s.exec(ctx, statements.Swap(key, old, item.Value, item.Expires))
	return changed == 1, err
}

// Delete implements [task.Store].
func (s *Store) Delete(ctx context.Context, key task.Key) (bool, error) {
	deleted, err := s.exec(ctx, statements.Delete(key))
	return deleted == 1, err
}

// List implements [task.Store].
func (s *Store) List(ctx context.Context, after task.Key, limit int) (items []task.Listed, err error) {
	if _, err := s.Get(ctx, after); err != nil { // It reads the clock.
		return nil, err
	}
	list := statements.List(after, limit)
	err = s.try(ctx, true, func() error {
		rows, _ := s.pool.Query(ctx, list.SQL, list.Arguments...) // The rows have its error too.
		defer rows.Close()
		items, err = statements.Listed(rows)
		return err
	})
	return items, err
}

// Sweep implements [task.Store].
func (s *Store) Sweep(ctx context.Context) error {
	// FOR UPDATE looks at the expiry again, in case the row has just been renewed.
	const sweep = `DELETE FROM a2a_failure_items WHERE key = ANY (ARRAY(
		SELECT key FROM a2a_failure_items WHERE expires < now() ORDER BY expires LIMIT $1 FOR UPDATE SKIP LOCKED))`
	for {
		deleted, err := s.exec(ctx, statements.Statement{SQL: sweep, Arguments: []any{statements.SweepBatch}})
		if err != nil || deleted < statements.SweepBatch {
			return err
		}
	}
}

// ClockOffset implements [task.Store].
func (s *Store) ClockOffset() time.Duration { return time.Duration(s.clock.offset.Load()) }
