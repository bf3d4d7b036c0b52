package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"
)

// migrations take the tables from each version to the next. Add to the list, and never change what an entry makes.
var migrations = []string{`
	CREATE TABLE IF NOT EXISTS a2a_failure_items (
		key     text COLLATE "C" PRIMARY KEY,
		value   bytea NOT NULL,
		expires timestamptz NOT NULL
	);
	CREATE INDEX IF NOT EXISTS a2a_failure_items_expires ON a2a_failure_items (expires);`,
}

const (
	migrationLimit = time.Minute
	// migrationLock is the advisory lock's key: "a2a_fail" in ASCII.
	migrationLock  = 0x6132615f6661696c
	undefinedTable = "42P01"
)

// schema brings the tables up to date before their first use, since the database may be down when Caddy starts.
type schema struct {
	pool    *pgxpool.Pool
	logger  func() *zap.Logger
	isReady atomic.Bool
	flights singleflight.Group
}

// ensure leaves a migration running if ctx ends first.
func (s *schema) ensure(ctx context.Context) error {
	if s.isReady.Load() {
		return nil
	}
	flight := s.flights.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), migrationLimit)
		defer cancel()
		err := s.migrate(ctx)
		s.isReady.Store(err == nil)
		return nil, err
	})
	select {
	case result := <-flight:
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// lose has the tables made again, since a statement has found one missing.
func (s *schema) lose() {
	wasReady := s.isReady.Swap(false)
	if wasReady {
		s.logger().Error("the table a2a_failure_items has gone with all its records, and is being made again")
	}
}

func isUndefinedTable(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == undefinedTable
}

// selectVersion counts no migration as made if the items' table has been dropped since.
const selectVersion = `SELECT coalesce(max(version), 0) FROM a2a_failure_migrations WHERE to_regclass('a2a_failure_items') IS NOT NULL`

func (s *schema) migrate(ctx context.Context) error {
	// Tables that are up to date need no right to create any.
	var version int
	if err := s.pool.QueryRow(ctx, selectVersion).Scan(&version); err != nil && !isUndefinedTable(err) {
		return err
	}
	if version >= len(migrations) {
		return refuseNewer(version)
	}
	// At any stricter level, the version would be read as it was before the wait for the lock.
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d);
			CREATE TABLE IF NOT EXISTS a2a_failure_migrations (version integer PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now())`, int64(migrationLock)))
		if err == nil {
			err = tx.QueryRow(ctx, selectVersion).Scan(&version)
		}
		for ; err == nil && version < len(migrations); version++ {
			_, err = tx.Exec(ctx, migrations[version])
			if err == nil {
				_, err = tx.Exec(ctx, `INSERT INTO a2a_failure_migrations (version) VALUES ($1) ON CONFLICT DO NOTHING`, version+1)
			}
		}
		if err != nil {
			return fmt.Errorf("creating the tables: %w", err)
		}
		return refuseNewer(version)
	})
}

func refuseNewer(version int) error {
	if version > len(migrations) {
		return fmt.Errorf("the tables are of version %d, and this release knows only %d; upgrade it", version, len(migrations))
	}
	return nil
}
