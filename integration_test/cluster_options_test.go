//go:build cluster

package integration

import (
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

func TestPostgresRunsCopiesOfASendOnce(t *testing.T) {
	t.Parallel()
	c := startPGCluster(t, startDatabase(t))
	caddyfile := storeOption(c.database.URL) + balancedSite("deduplicate", "a2a", c.upstreams...)
	testCopiesRunOnce(t, []*caddy.Process{startCaddy(t, caddyfile), startCaddy(t, caddyfile)}, c.agents)
}

func TestPostgresServesAnOperatorsCommands(t *testing.T) {
	t.Parallel()
	testOperatorsCommands(t, storeOption(startDatabase(t).URL))
}
