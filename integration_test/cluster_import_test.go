//go:build cluster

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (c pgCluster) importFrom(old string) (output string, err error) {
	args := []string{"a2a-failure", "import"}
	for flag, caddyfile := range map[string]string{"--from": old, "--config": c.caddyfile()} {
		path := filepath.Join(c.TempDir(), "Caddyfile")
		must(c, os.WriteFile(path, []byte(strings.Replace(caddyfile, "{$PORT}", "8080", 1)), 0o600))
		args = append(args, flag, path)
	}
	output, err = command(c, "", args...)
	equal(c, "the password is printed", strings.Contains(output, c.database.Password), false)
	return output, err
}

func TestPostgresImportsTheRecordsOfSQLite(t *testing.T) {
	t.Parallel()
	c, storage := startPGCluster(t, stoppedDatabase(t)), t.TempDir()
	onSQLite := c.site(fmt.Sprintf("storage file_system %q", storage))
	old := startCaddy(t, onSQLite)
	recovered, unread := c.fail(old, quickSecondRun), c.fail(old, quickSecondRun)
	c.expectRecovered(recovered, old)
	must(t, old.Exit(testContext(t)))
	items := storedItems(t, storage)

	output, err := c.importFrom(onSQLite)
	equal(t, "an import into a database that is down fails", err != nil, true)
	contains(t, output, "after 0 records")

	must(t, c.database.Start(testContext(t)))
	for _, want := range []string{": %d copied, 0 there already, 0 expired, 0 unreadable", ": 0 copied, %d there already, 0 expired, 0 unreadable"} {
		output, err = c.importFrom(onSQLite)
		equal(t, "the import's error", err, nil)
		contains(t, output, fmt.Sprintf(want, items))
		equal(t, "rows", countRows(t, c.database, "a2a_failure_items"), items)
	}
	equal(t, "items that are left", storedItems(t, storage), items)

	proxy := c.startCaddy()
	c.expectRecovered(recovered, proxy)
	c.expectRecovered(unread, proxy)

	// A late import brings back a send that has been used, which must start nothing.
	_, err = c.importFrom(onSQLite)
	must(t, err)
	c.expectRecovered(unread, proxy)
}
