package directive

import (
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// The samples were stored by the release at commit 4a89d37, for these sends. Each is named by its digest.
func TestAClaimFromBeforeCallerKeepsItsMeaning(t *testing.T) {
	withCaller := config.Config{Deduplicate: new(config.Deduplicate), Caller: "{http.request.header.Authorization}"}
	for kind, message := range bothKinds {
		for name, c := range map[string]config.Config{"with no identity": dedupeOn, "with caller": withCaller} {
			withSlowAgent(t, kind+" "+name, c, func(t *testing.T, r *storageRig) {
				samples, _ := filepath.Glob("testdata/claims-v2/" + kind + "/*")
				value, err := os.ReadFile(samples[0])
				if err != nil {
					t.Fatal(err)
				}
				r.storage.Plant(task.Key{Name: c.AgentName(), Kind: task.Claims, Digest: filepath.Base(samples[0])}.Path(), value)
				first := r.agent.start([]byte(`{"params":{"message":{"messageId":"` + longID + `"}}}`))
				r.requireHeard(r.call(methodBlocking, message), stateCompleted, first.id)
				r.requireRuns(1)
			})
		}
	}
}

func TestAFailedSendFromBeforeCallerIsRunAgainOnlyOnce(t *testing.T) {
	withSlowAgent(t, "", dedupeOn, func(t *testing.T, r *storageRig) {
		r.requireHeard(r.call(methodBlocking, longID), stateFailed)
		r.relay = newRelayOn(t, config.Config{Deduplicate: new(config.Deduplicate), Caller: "{http.request.header.Authorization}"}, &r.storage, zap.NewNop())
		for range 3 {
			r.requireHeard(r.call(methodBlocking, longID), stateCompleted)
		}
		r.requireRuns(2)
	}, stateFailed)
}
