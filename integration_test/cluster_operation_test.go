//go:build cluster

package integration

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/postgres"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/tasktest"
)

// These tests have PostgreSQL as people run it, each time with a plain URL.

// keyedSite is two Caddys that deduplicate the sends to one agent.
type keyedSite struct {
	*testing.T
	agent   *agent.Process
	proxies [2]*caddy.Process
}

func startKeyedSite(t *testing.T, url string) keyedSite {
	s := keyedSite{T: t, agent: startAgent(t, "go-2")}
	for i := range s.proxies {
		s.proxies[i] = startCaddy(t, storeOption(url)+site("deduplicate", s.agent.HTTP))
	}
	return s
}

// sendNew makes 20 keyed sends at once through the first Caddy, each of which must succeed.
func (s keyedSite) sendNew() (ids []string) {
	var sends sync.WaitGroup
	for range 20 {
		id := rand.Text()
		ids = append(ids, id)
		sends.Go(func() { equal(s, "a first send", sendKeyed(s.T, s.proxies[0], id).outcome(), "success") })
	}
	sends.Wait()
	return ids
}

// expectOneRun repeats each send through the second Caddy.
func (s keyedSite) expectOneRun(ids []string) {
	for _, id := range ids {
		equal(s, "a repeat", sendKeyed(s.T, s.proxies[1], id).outcome(), "success")
		equal(s, "its runs", runs(s, s.agent, id), 1)
	}
}

func TestPostgresWorksBehindPgBouncerInTransactionMode(t *testing.T) {
	t.Parallel()
	pooler, err := startDatabase(t).StartPooler(testContext(t))
	must(t, err)
	t.Cleanup(func() { must(t, pooler.Remove()) })
	tasktest.CheckStore(t, openPostgres(t, pooler.URL), openPostgres(t, pooler.URL))
	s := startKeyedSite(t, pooler.URL)
	s.expectOneRun(s.sendNew())
}

func TestPostgresIsFoundAgainAfterAFailover(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	primary := startDatabase(t)
	standby, err := primary.NewStandby(ctx)
	must(t, err)
	t.Cleanup(func() { must(t, standby.Remove()) })
	must(t, standby.Start(ctx))
	must(t, primary.Restart(ctx, "synchronous_standby_names=*"))
	must(t, primary.Exec(ctx, "CREATE TABLE waits_for_the_standby ()"))
	// The standby comes first, as it does once the roles have been swapped.
	s := startKeyedSite(t, strings.Replace(primary.URL, primary.Address(), standby.Address()+","+primary.Address(), 1))
	before := s.sendNew()

	primary.Stop()
	id := rand.Text()
	equal(t, "a send with no primary", sendKeyed(t, s.proxies[0], id).outcome(), "transient")
	equal(t, "its runs", runs(t, s.agent, id), 0)
	must(t, standby.Exec(ctx, "SELECT pg_promote()"))
	s.expectOneRun(append(before, s.sendNew()...))
}

func TestPostgresLosesNoClaimInACrashWhateverItsDefault(t *testing.T) {
	t.Parallel()
	database := stoppedDatabase(t)
	must(t, database.Start(testContext(t), "synchronous_commit=off", "wal_writer_delay=10s", "wal_writer_flush_after=1GB"))
	s := startKeyedSite(t, database.URL)
	ids := s.sendNew()
	must(t, database.Restart(testContext(t)))
	equal(t, "claims that name their task", countRows(t, database, `a2a_failure_items WHERE encode(value, 'escape') LIKE '%"state":"task"%'`), len(ids))
	s.expectOneRun(ids)
}

func TestPostgresKeepsAStricterSettingThanOurs(t *testing.T) {
	t.Parallel()
	database := startDatabase(t)
	must(t, openPostgres(t, database.URL).Prepare(testContext(t)))
	must(t, database.Exec(testContext(t), `
		CREATE TABLE commits (setting text);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO commits SELECT current_setting('synchronous_commit'); RETURN NULL; END$$;
		CREATE CONSTRAINT TRIGGER note AFTER INSERT ON a2a_failure_items INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`))
	for setting, want := range map[string]string{"off": "on", "remote_apply": "remote_apply"} {
		must(t, database.Exec(testContext(t), "ALTER DATABASE postgres SET synchronous_commit = "+setting))
		must(t, insertItem(t, openPostgres(t, database.URL), setting))
		equal(t, "commits under "+want, countRows(t, database, "commits WHERE setting = '"+want+"'"), 1)
	}
}

// shiftClock puts a function in the place of the database's clock, which then differs from every Caddy's.
func shiftClock(t *testing.T, database *postgres.Server, by string) {
	must(t, database.Exec(testContext(t), fmt.Sprintf(`
		CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql AS $$SELECT pg_catalog.clock_timestamp() + interval '%s'$$;
		ALTER DATABASE postgres SET search_path = public, pg_catalog`, by)))
}

func TestPostgresKeepsTheTimeOfLeasesAndExpiry(t *testing.T) {
	t.Parallel()
	for _, shift := range []string{"-2 days", "2 days"} {
		database := startDatabase(t)
		shiftClock(t, database, shift)
		s := startKeyedSite(t, database.URL)
		id := rand.Text()
		var copies sync.WaitGroup
		send := func(proxy *caddy.Process) {
			held := newRequest(testContext(t), "POST", proxy.URL+"/rpc", keyedSend(id, "held ok"), modernHeaders...)
			copies.Go(func() { equal(t, shift+": a copy", fetch(rawClient, held).outcome(), "success") })
		}
		send(s.proxies[0])
		eventually(t, "the run", func() bool { return runs(t, s.agent, id) == 1 })
		const due = `(convert_from(value, 'UTF8')::json #>> '{value,due}')::timestamptz`
		equal(t, shift+": leases that end within a minute by the database's clock",
			countRows(t, database, "a2a_failure_items WHERE "+due+" - clock_timestamp() BETWEEN '0' AND '1 minute' AND expires - clock_timestamp() BETWEEN '24 hours' AND '25 hours'"), 1)

		// The second Caddy must take the claim for live, and wait.
		send(s.proxies[1])
		eventually(t, "the copy's arrival", func() bool { return metric(t, s.proxies[1], "calls_total") == 1 })
		must(t, s.agent.Release(testContext(t), id))
		copies.Wait()
		equal(t, shift+": runs", runs(t, s.agent, id), 1)
	}
}

func TestPostgresGetsItsTablesBackAfterTheyAreDropped(t *testing.T) {
	t.Parallel()
	database := startDatabase(t)
	s := startKeyedSite(t, database.URL)
	s.expectOneRun(s.sendNew())
	for _, tables := range []string{"a2a_failure_items", "a2a_failure_items, a2a_failure_migrations"} {
		must(t, database.Exec(testContext(t), "DROP TABLE "+tables))
		s.expectOneRun(s.sendNew())
	}
	awaitLog(t, s.proxies[0], "has gone with all its records")

	must(t, database.Exec(testContext(t), "DROP TABLE a2a_failure_migrations"))
	must(t, insertItem(t, openPostgres(t, database.URL), "after a restart"))
	equal(t, "items", countRows(t, database, "a2a_failure_items"), 21)
}
