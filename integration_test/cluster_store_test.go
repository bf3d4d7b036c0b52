//go:build cluster

package integration

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/postgres"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/tasktest"
)

func openPostgres(t *testing.T, url string) *postgres.Store {
	t.Helper()
	store, err := postgres.Open(url, zap.L)
	must(t, err)
	t.Cleanup(store.CloseIdle)
	return store
}

func insertItem(t *testing.T, store task.Store, id string) error {
	swapped, err := store.Swap(testContext(t), task.KeyOf("a", task.Records, id), nil, task.Item{Value: []byte(id), Expires: time.Now().Add(time.Hour)})
	equal(t, "inserted "+id, swapped, err == nil)
	return err
}

func TestPostgresConforms(t *testing.T) {
	t.Parallel()
	url := startDatabase(t).URL
	tasktest.CheckStore(t, openPostgres(t, url), openPostgres(t, url))
}

func TestPostgresIsMigratedBySeveralStoresAtOnce(t *testing.T) {
	t.Parallel()
	const stores = 8
	database := startDatabase(t)
	for _, isolation := range []string{"read committed", "serializable"} {
		must(t, database.Exec(testContext(t), "DROP TABLE IF EXISTS a2a_failure_items, a2a_failure_migrations; ALTER DATABASE postgres SET default_transaction_isolation = '"+isolation+"'"))
		var all sync.WaitGroup
		for i := range stores {
			store := openPostgres(t, database.URL)
			all.Go(func() { equal(t, isolation+": a first write", insertItem(t, store, fmt.Sprint(i)), nil) })
		}
		all.Wait()
		equal(t, "migrations", countRows(t, database, "a2a_failure_migrations"), 1)
		equal(t, "items", countRows(t, database, "a2a_failure_items"), stores)
	}
}

func TestPostgresSweepsInBatches(t *testing.T) {
	t.Parallel()
	database := startDatabase(t)
	store := openPostgres(t, database.URL)
	must(t, insertItem(t, store, "live"))
	must(t, database.Exec(testContext(t), `
		INSERT INTO a2a_failure_items SELECT i::text, '', now() - interval '1 minute' FROM generate_series(1, 2500) i;
		CREATE TABLE deletes (size bigint);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO deletes SELECT count(*) FROM gone; RETURN NULL; END';
		CREATE TRIGGER note AFTER DELETE ON a2a_failure_items REFERENCING OLD TABLE AS gone EXECUTE FUNCTION note()`))
	must(t, store.Sweep(testContext(t)))
	equal(t, "items", countRows(t, database, "a2a_failure_items"), 1)
	equal(t, "live items", countRows(t, database, "a2a_failure_items WHERE value = 'live'"), 1)
	equal(t, "deletes", countRows(t, database, "deletes"), 3)
	equal(t, "deletes of over 1,000 rows", countRows(t, database, "deletes WHERE size > 1000"), 0)
}

func TestPostgresRefusesTablesOfANewerVersion(t *testing.T) {
	t.Parallel()
	database := startDatabase(t)
	must(t, insertItem(t, openPostgres(t, database.URL), "earlier"))
	must(t, database.Exec(testContext(t), "INSERT INTO a2a_failure_migrations (version) VALUES (1000)"))
	store := openPostgres(t, database.URL)
	_, err := store.Get(testContext(t), task.KeyOf("a", task.Records, "earlier"))
	contains(t, fmt.Sprint(err), "version 1000", "upgrade")
	contains(t, fmt.Sprint(insertItem(t, store, "later")), "version 1000", "upgrade")
	equal(t, "items", countRows(t, database, "a2a_failure_items"), 1)
}

func TestPostgresReadsOnAfterARestart(t *testing.T) {
	t.Parallel()
	database := startDatabase(t)
	store := openPostgres(t, database.URL)
	var all sync.WaitGroup
	for i := range 16 { // These fill the pool with connections for the restart to break.
		all.Go(func() { equal(t, "a write", insertItem(t, store, fmt.Sprint(i)), nil) })
	}
	all.Wait()
	must(t, database.Restart(testContext(t)))
	value, err := store.Get(testContext(t), task.KeyOf("a", task.Records, "7"))
	must(t, err)
	equal(t, "the value", string(value), "7")
	must(t, insertItem(t, store, "later"))
}

func TestPostgresGivesAnErrorForAReadThatItCannotMake(t *testing.T) {
	t.Parallel()
	database := startDatabase(t)
	store := openPostgres(t, database.URL)
	must(t, insertItem(t, store, "there"))
	get := func(ctx context.Context) error {
		_, err := store.Get(ctx, task.KeyOf("a", task.Records, "there"))
		return err
	}
	pgCluster{T: t, database: database}.lockItems()
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	equal(t, "a slow read times out", errors.Is(get(brief), context.DeadlineExceeded), true)
	database.Stop()
	equal(t, "a read with no database is refused", errors.Is(get(testContext(t)), syscall.ECONNREFUSED), true)
}
