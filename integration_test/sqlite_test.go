package integration

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
	records "github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/sqlite"
)

func storageOption(root string) string { return fmt.Sprintf("{\nstorage file_system %q\n}\n", root) }

func sendKeyed(t *testing.T, proxy *caddy.Process, id string) reply {
	return fetch(rawClient, newRequest(testContext(t), "POST", proxy.URL+"/rpc", keyedSend(id, "ok"), modernHeaders...))
}

func TestNoKeyedSendRunsTwiceWhileOneOfTwoCaddysIsKilledAgainAndAgain(t *testing.T) {
	t.Parallel()
	const kills, answersPerLife = 8, 10
	agent := startAgent(t, "go-2")
	caddyfile := storageOption(t.TempDir()) + site("deadline 300ms\ndeduplicate", agent.HTTP)
	survivor := startCaddy(t, caddyfile)
	var mu sync.Mutex
	answered := map[string]string{}
	for range kills {
		victim := startCaddy(t, caddyfile)
		var answers atomic.Int64
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				for isAlive := true; isAlive; {
					id := rand.Text()
					answer := sendKeyed(t, victim, id)
					isAlive = answer.err == nil
					answers.Add(1)
					mu.Lock()
					answered[id], _ = taskOfAnswer(answer)
					mu.Unlock()
					sendKeyed(t, survivor, id)
				}
			})
		}
		eventually(t, "the victim's answers", func() bool { return answers.Load() >= answersPerLife })
		victim.Stop()
		callers.Wait()
	}
	var acknowledged int
	for id, taskID := range answered {
		if taskID != "" {
			acknowledged++
			again, _ := taskOfAnswer(sendKeyed(t, survivor, id))
			equal(t, "the task of a repeat", again, taskID)
		}
		equal(t, "a send has run at most once", runs(t, agent, id) <= 1, true)
	}
	equal(t, "sends were answered before the kills", acknowledged >= kills, true)
}

func TestACorruptDatabaseFailsOnlyWhatNeedsIt(t *testing.T) {
	t.Parallel()
	agent := startAgent(t, "go-2")
	root := t.TempDir()
	file := filepath.Join(root, records.Root, sqlite.FileName)
	content := strings.Repeat("not SQLite ", 1000)
	must(t, os.MkdirAll(filepath.Dir(file), 0o700))
	must(t, os.WriteFile(file, []byte(content), 0o600))
	proxy := startCaddy(t, storageOption(root)+site("deduplicate\nstall 1h\n"+recoverBlock(""), agent.HTTP))
	awaitLog(t, proxy, file, "not a database")

	id := rand.Text()
	healthy := do(t, "POST", proxy.URL+"/rpc", modernSend(rand.Text(), "ok"), modernHeaders...)
	taskID, _ := taskOfAnswer(healthy)
	equal(t, "a send with no key", healthy.outcome(), "success")
	equal(t, "its get", fetch(rawClient, pollRequest(testContext(t), proxy.URL, taskID)).outcome(), "success")
	equal(t, "a keyed send", sendKeyed(t, proxy, id).outcome(), "transient")
	equal(t, "its runs", runs(t, agent, id), 0)
	after, err := os.ReadFile(file)
	must(t, err)
	equal(t, "the file is as it was", string(after) == content, true)
}

func TestADirectiveThatStoresNothingCreatesNothing(t *testing.T) {
	t.Parallel()
	agent := startAgent(t, "go-2")
	for _, options := range []string{"", "dry_run\ndeduplicate", "stall 1h"} {
		root := t.TempDir()
		proxy := startCaddy(t, storageOption(root)+site(options, agent.HTTP))
		equal(t, "a send", sendKeyed(t, proxy, rand.Text()).outcome(), "success")
		must(t, proxy.Exit(testContext(t)))
		_, err := os.Stat(filepath.Join(root, records.Root))
		equal(t, "the folder is absent under "+options, os.IsNotExist(err), true)
	}
}

func TestSecretsInPlaceholdersStayOutOfTheConfiguration(t *testing.T) {
	t.Parallel()
	const password = "the-databases-password"
	secretFile := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secretFile, []byte(clusterSecret+"\n"), 0o600))
	caddyfile := "{\na2a_failure {\nstore postgres postgres://app:{env.DB_PASSWORD}@" + closedAddress(t) + "/tasks\n}\n}\n" +
		site(recoverBlock("secret {file."+secretFile+"}"), closedAddress(t))
	proxy := startCaddy(t, caddyfile, "DB_PASSWORD="+password)
	awaitLog(t, proxy, "the database cannot be used", "connection refused")
	shown, err := proxy.Admin(testContext(t), "/config/")
	must(t, err)
	contains(t, shown, "{env.DB_PASSWORD}", secretFile)
	for _, secret := range []string{password, clusterSecret} {
		equal(t, "a secret is shown or logged", strings.Contains(shown+proxy.Log.String(), secret), false)
	}
	contains(t, fmt.Sprint(proxy.Reload(testContext(t), strings.Replace(caddyfile, "DB_PASSWORD", "UNSET", 1))), "{env.UNSET} is unset")
	contains(t, fmt.Sprint(proxy.Reload(testContext(t), strings.Replace(caddyfile, secretFile, secretFile+"-gone", 1))), "secret-gone} is unset")
}
