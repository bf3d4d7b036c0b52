package deduplicate

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/caller"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/tasktest"
)

func TestANewClaimIsNeverTakenForOneThatAllOfAUsersCallersShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger := &task.Ledger{Options: task.Options{Store: new(tasktest.Store), Name: "agent"}}
		deduper := &Deduper{Window: time.Hour, Ledger: ledger}
		for _, name := range []string{"gateway", "bob"} {
			identity, _ := keyed(caller.Caller{Identity: name, User: "gateway", Call: a2a.Call{Key: "a-key-of-more-than-16"}, Header: http.Header{"X-User": {name}}})
			claim, _, err := deduper.Claim(t.Context(), identity, "")
			if claim == nil {
				t.Fatalf("%s got no claim of its own: %v", name, err)
			}
			claim.lost(t.Context())
		}
	})
}
