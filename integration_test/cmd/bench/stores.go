package main

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	server "github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/postgres"
	records "github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/postgres"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/sqlite"
)

const ledgerName = "bench"

// stores measures the stores, at first with no Caddy. Both are in the temporary directory, and both sync each write.
func (b bench) stores(ctx context.Context) (err error) {
	database, err := server.New(ctx)
	if errors.Is(err, server.ErrNotInstalled) {
		fmt.Printf("\nThe stores are not measured: %v\n", err)
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, database.Remove()) }()
	if err := database.Start(ctx); err != nil {
		return err
	}
	return errors.Join(updates(ctx, database), diskPerClaim(ctx), b.firstSends(ctx, database.URL), lookups(ctx, database))
}

func ledgerOn(store records.Store) *records.Ledger {
	return &records.Ledger{Options: records.Options{Store: store, Name: ledgerName, Keep: time.Hour, OnFault: func(string, error) {}}}
}

// rates returns the calls a second of two operations in each round. They take turns, so that the machine's noise falls on both.
func rates(callers int, call func(side int) error) ([][2]float64, error) {
	results := make([][2]float64, *rounds)
	for round := range results {
		for side := range 2 {
			var calls atomic.Int64
			var group sync.WaitGroup
			errs := make([]error, callers)
			start := time.Now()
			for i := range callers {
				group.Go(func() {
					for ; errs[i] == nil && time.Since(start) < *roundTime/2; calls.Add(1) {
						errs[i] = call(side)
					}
				})
			}
			group.Wait()
			if err := errors.Join(errs...); err != nil {
				return nil, err
			}
			results[round][side] = float64(calls.Load()) / time.Since(start).Seconds()
		}
	}
	return results, nil
}

func updates(ctx context.Context, database *server.Server) error {
	const tasks = 1000
	dir, err := os.MkdirTemp("", "records-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	store, err := postgres.Open(database.URL, zap.L)
	if err != nil {
		return err
	}
	defer store.CloseIdle()
	local := sqlite.Open(sqlite.Options{Root: dir})
	defer local.CloseIdle()
	ledgers := [2]*records.Ledger{ledgerOn(local), ledgerOn(store)}
	fmt.Printf("\n%-30s %12s %12s\n", "updates a second", "SQLite", "PostgreSQL")
	for _, callers := range []int{1, 16, 64} {
		var next atomic.Int64
		results, err := rates(callers, func(side int) error {
			_, err := ledgers[side].Update(ctx, fmt.Sprintf("%036d", next.Add(1)%tasks), time.Minute, func(r records.Record) records.Record {
				r.Attempts++
				return r
			})
			return err
		})
		if err != nil {
			return err
		}
		fmt.Printf("%-30s %12.0f %12.0f\n", fmt.Sprint(callers, " at a time"), median(results, first), median(results, second))
	}
	return nil
}

// diskPerClaim stores keyed claims as deduplicate does, first pending and then with their task, and measures the files while they are open.
func diskPerClaim(ctx context.Context) error {
	const claims, writers = 100_000, 50
	dir, err := os.MkdirTemp("", "claims-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	store := sqlite.Open(sqlite.Options{Root: dir})
	defer store.CloseIdle()
	ledger := ledgerOn(store)
	err = atOnce(writers, func(writer int) error {
		for i := range claims / writers {
			id := fmt.Sprint(writer, " ", i)
			pending := records.Claim{Owner: cryptorand.Text(), Message: records.Digest(id), Credentials: records.Digest(id), State: records.Pending, Due: time.Now()}
			settled := records.Claim{Owner: pending.Owner, Message: pending.Message, Credentials: pending.Credentials, State: records.NamedTask, TaskID: taskID, Upstream: "10.0.0.1:9999"}
			for _, claim := range []records.Claim{pending, settled} {
				if _, err := ledger.UpdateClaim(ctx, id, time.Minute, time.Hour, func(records.Claim) records.Claim { return claim }); err != nil {
					return err
				}
			}
		}
		return nil
	})
	files, listErr := os.ReadDir(filepath.Join(dir, records.Root))
	var size int64
	for _, file := range files {
		info, err := file.Info()
		if err != nil {
			return err
		}
		size += info.Size()
	}
	fmt.Printf("\nSQLite takes %d bytes of disk for each of %d keyed claims; the target is under 1,000.\n", size/claims, claims)
	return errors.Join(err, listErr)
}

func lookups(ctx context.Context, database *server.Server) error {
	sizes := [2]int{100_000, 1_000_000}
	var ledgers [2]*records.Ledger
	for side, size := range sizes {
		store, err := filledStore(ctx, database, size)
		if err != nil {
			return err
		}
		defer store.CloseIdle()
		ledgers[side] = ledgerOn(store)
	}
	fmt.Printf("\n%-30s %12d %12d %8s %8s\n", "a lookup in PostgreSQL", sizes[0], sizes[1], "ratio", "target")
	for _, kind := range []struct{ name, prefix string }{{"with a record", ""}, {"with none", "absent"}} {
		results, err := rates(1, func(side int) error {
			id := fmt.Sprintf("%s%036d", kind.prefix, rand.N(sizes[side])) //nolint:gosec // It only spreads the reads.
			record, err := ledgers[side].Lookup(ctx, id)
			if err == nil && record.IsStored() != (kind.prefix == "") {
				err = fmt.Errorf("the lookup of %s gave %+v", id, record)
			}
			return err
		})
		if err != nil {
			return err
		}
		fmt.Printf("%-30s %9.0f µs %9.0f µs %7.2fx %7.2fx\n", kind.name, 1e6/median(results, first), 1e6/median(results, second),
			median(results, func(r [2]float64) float64 { return r[0] / r[1] }), 1.0)
	}
	return nil
}

// filledStore makes a database of size records, in one statement since the store would commit each.
func filledStore(ctx context.Context, database *server.Server, size int) (*postgres.Store, error) {
	name := fmt.Sprint("records_", size)
	if err := database.Exec(ctx, "CREATE DATABASE "+name); err != nil {
		return nil, err
	}
	store, err := postgres.Open(database.URLOf(name), zap.L)
	if err != nil {
		return nil, err
	}
	if err := store.Prepare(ctx); err != nil {
		return nil, err
	}
	conn, err := pgx.Connect(ctx, database.URLOf(name))
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	expires := time.Now().Add(24 * time.Hour)
	record := fmt.Sprintf(`{"version":2,"public_id":"ID","current_id":"ID","attempts":1,"phase":"running","updated":%[1]q,"expires":%[1]q}`, expires.Format(time.RFC3339Nano))
	if _, err := conn.Exec(ctx, `INSERT INTO a2a_failure_items
		SELECT $1 || encode(sha256(id::bytea), 'hex'), replace($2, 'ID', id)::bytea, $3
		FROM generate_series(0, $4 - 1) i, lpad(i::text, 36, '0') id`,
		records.Dir(ledgerName, records.Records)+"/", record, expires, size); err != nil {
		return nil, err
	}
	// The server would otherwise do both while it is being measured.
	if _, err := conn.Exec(ctx, "VACUUM ANALYZE"); err != nil {
		return nil, err
	}
	return store, database.Exec(ctx, "CHECKPOINT")
}
