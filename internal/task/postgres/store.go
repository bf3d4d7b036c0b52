// Package postgres is the [task.Store] on PostgreSQL.
//
// Start with [Open].
package postgres

import (
	"context"
	"crypto/sha256"
	"errors"
	"runtime"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

const (
	// defaultConnections is the pool's size unless the URL has pool_max_conns. pgx's own follows the CPUs, which say nothing of a wait for a commit.
	defaultConnections    = 16
	defaultConnectTimeout = 5 * time.Second
	// sweepBatch keeps each delete short, so that it holds few locks.
	sweepBatch = 1000
)

// ErrURL never quotes the URL, which may hold a password.
var ErrURL = errors.New("not a PostgreSQL URL such as postgres://user:password@host:5432/database?sslmode=verify-full; " +
	"percent-encode any @ / ? # or % in the password, and check that the files which it names exist")

// Store implements [task.Store].
type Store struct {
	pool   *pgxpool.Pool
	schema *schema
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
func Open(url string) (*Store, error) {
	config, err := parse(url)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, ErrURL
	}
	s := &Store{pool: pool, schema: &schema{pool: pool}}
	runtime.AddCleanup(s, func(pool *pgxpool.Pool) { go pool.Close() }, pool)
	return s, nil
}

// CloseIdle closes the connections that are open now. Later calls make new ones.
func (s *Store) CloseIdle() { s.pool.Reset() }

// Prepare connects, and creates or migrates the tables. Every other method does so too if need be.
func (s *Store) Prepare(ctx context.Context) error { return s.schema.ensure(ctx) }

// exec returns how many rows a statement has changed.
func (s *Store) exec(ctx context.Context, statement string, args pgx.NamedArgs) (int64, error) {
	if err := s.schema.ensure(ctx); err != nil {
		return 0, err
	}
	tag, err := s.pool.Exec(ctx, statement, args)
	s.resetIfBroken(ctx, err) // The statement may have taken effect, so it is not repeated.
	return tag.RowsAffected(), s.schema.check(err)
}

// values returns the one column of a query's rows.
func (s *Store) values(ctx context.Context, query string, args pgx.NamedArgs) (values [][]byte, err error) {
	if err := s.schema.ensure(ctx); err != nil {
		return nil, err
	}
	for range 2 {
		rows, _ := s.pool.Query(ctx, query, args) // CollectRows returns its error.
		values, err = pgx.CollectRows(rows, pgx.RowTo[[]byte])
		if !s.resetIfBroken(ctx, err) {
			break
		}
	}
	return values, s.schema.check(err)
}

// resetIfBroken reports whether err is the loss of a connection. It then closes the others,
// since a restart of the database breaks them all, and each would fail a call of its own.
func (s *Store) resetIfBroken(ctx context.Context, err error) bool {
	_, neverConnected := errors.AsType[*pgconn.ConnectError](err)
	refusal, isRefusal := errors.AsType[*pgconn.PgError](err)
	if err == nil || ctx.Err() != nil || neverConnected || isRefusal && refusal.SeverityUnlocalized == "ERROR" {
		return false
	}
	s.pool.Reset()
	return true
}

// Get implements [task.Store].
func (s *Store) Get(ctx context.Context, key task.Key) ([]byte, error) {
	values, err := s.values(ctx, `SELECT value FROM a2a_failure_items WHERE key = @key`, pgx.NamedArgs{"key": key.Path()})
	if err != nil || len(values) == 0 {
		return nil, err
	}
	return values[0], nil
}

// Swap implements [task.Store], in one statement.
func (s *Store) Swap(ctx context.Context, key task.Key, old []byte, item task.Item) (bool, error) {
	statement := `UPDATE a2a_failure_items SET value = @value, expires = @expires WHERE key = @key AND value = @old`
	if item.Value == nil {
		statement = `DELETE FROM a2a_failure_items WHERE key = @key AND value = @old`
	} else if old == nil {
		statement = `INSERT INTO a2a_failure_items (key, value, expires) VALUES (@key, @value, @expires) ON CONFLICT DO NOTHING`
	}
	changed, err := s.exec(ctx, statement, pgx.NamedArgs{"key": key.Path(), "old": old, "value": item.Value, "expires": item.Expires})
	return changed == 1, err
}

// Delete implements [task.Store].
func (s *Store) Delete(ctx context.Context, key task.Key) (bool, error) {
	deleted, err := s.exec(ctx, `DELETE FROM a2a_failure_items WHERE key = @key`, pgx.NamedArgs{"key": key.Path()})
	return deleted == 1, err
}

// List implements [task.Store].
func (s *Store) List(ctx context.Context, after task.Key, limit int) (items []task.Listed, err error) {
	const digestSize = 2 * sha256.Size
	// The character after the slash is the zero.
	rows, err := s.values(ctx, `SELECT convert_to(right(key, @size), 'UTF8') || value FROM a2a_failure_items WHERE key > @from AND key < @to ORDER BY key LIMIT @limit`,
		pgx.NamedArgs{"size": digestSize, "from": after.Path(), "to": task.Dir(after.Name, after.Kind) + "0", "limit": limit})
	for _, row := range rows {
		items = append(items, task.Listed{Digest: string(row[:digestSize]), Value: row[digestSize:]})
	}
	return items, err
}

// Sweep implements [task.Store]. Each row has its expiry, so it sweeps every name.
func (s *Store) Sweep(ctx context.Context, _ string, _ time.Duration) error {
	for {
		// FOR UPDATE looks at the expiry again, in case the row has just been renewed.
		deleted, err := s.exec(ctx, `DELETE FROM a2a_failure_items WHERE key = ANY (ARRAY(
			SELECT key FROM a2a_failure_items WHERE expires < @now ORDER BY expires LIMIT @batch FOR UPDATE SKIP LOCKED))`,
			pgx.NamedArgs{"now": time.Now(), "batch": sweepBatch})
		if err != nil || deleted < sweepBatch {
			return err
		}
	}
}
