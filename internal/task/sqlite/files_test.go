package sqlite_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/sqlite"
)

func plantFile(t *testing.T, root string, key task.Key, content []byte) (file string) {
	file = filepath.Join(root, key.Path())
	must(t, os.MkdirAll(filepath.Dir(file), 0o700))
	must(t, os.WriteFile(file, content, 0o600))
	return file
}

// samples returns the items of formats 1 and 2, each under two names.
func samples(t *testing.T) map[task.Key][]byte {
	items := map[task.Key][]byte{}
	for sample, kind := range map[string]task.Kind{
		"alias-v1": task.Records, "send-v1": task.Sends, "alias-v2": task.Records, "send-v2": task.Sends, "context-v2": task.Contexts,
		"home-v2": task.Homes, "stall-v2": task.Stalls, "claim-v2": task.Claims, "story-v2": task.Stories, "active-v2": task.Actives,
	} {
		content, err := os.ReadFile(filepath.Join("..", "testdata", sample+".json"))
		must(t, err)
		for _, name := range []string{"billing", "a name/.."} {
			items[task.KeyOf(name, kind, sample)] = content
		}
	}
	return items
}

func checkSamples(t *testing.T, store task.Store) {
	t.Helper()
	for key, content := range samples(t) {
		if got, err := store.Get(t.Context(), key); !bytes.Equal(got, content) {
			t.Errorf("%s: got %q and %v", key.Path(), got, err)
		}
	}
}

func TestADatabaseOfVersion1OpensWhole(t *testing.T) {
	root := t.TempDir()
	content, err := os.ReadFile(filepath.Join("..", "testdata", "store-v1.sqlite"))
	must(t, err)
	must(t, os.MkdirAll(filepath.Dir(fileIn(root)), 0o700))
	must(t, os.WriteFile(fileIn(root), content, 0o600))
	checkSamples(t, open(t, root))
}

func TestTheFilesOfEachFormatAreTakenInWhole(t *testing.T) {
	root := t.TempDir()
	for key, content := range samples(t) {
		plantFile(t, root, key, content)
	}
	store := open(t, root)
	checkSamples(t, store)
	store.CloseIdle()
	if left, _ := os.ReadDir(filepath.Join(root, task.Root)); len(left) != 1 || left[0].Name() != sqlite.FileName {
		t.Errorf("the folder has %v", left)
	}
}

func claimUntil(owner string, expires time.Time) []byte {
	return []byte(`{"version":2,"value":{"owner":"` + owner + `","state":"unknown"},"expires":"` + expires.Format(time.RFC3339) + `"}`)
}

func TestAFileThatCannotBeReadIsLeftAndLoggedAndIsNoAbsence(t *testing.T) {
	root := t.TempDir()
	file := plantFile(t, root, keyOf("damaged"), []byte(`{"version":2,"val`))
	plantFile(t, root, keyOf("sound"), claimUntil("sound", time.Now().Add(time.Hour)))
	core, logs := observer.New(zap.WarnLevel)
	ownerOf := func(id string) (string, error) {
		store := sqlite.Open(options(root, zap.New(core)))
		defer store.CloseIdle()
		ledger := task.Ledger{Options: task.Options{Store: store, Name: "agent", OnFault: func(string, error) {}}}
		claim, err := ledger.Claim(t.Context(), id, time.Minute)
		return claim.Owner, err
	}
	if _, err := ownerOf("damaged"); !errors.Is(err, task.ErrUnreadable) || logs.FilterField(zap.String("file", file)).Len() != 1 {
		t.Errorf("got %v, and logged %v", err, logs.All())
	}
	if _, err := os.Stat(file); err != nil {
		t.Errorf("the damaged file has gone: %v", err)
	}
	plantFile(t, root, keyOf("damaged"), claimUntil("mended", time.Now().Add(time.Hour)))
	for id, want := range map[string]string{"sound": "sound", "damaged": "mended"} {
		if got, err := ownerOf(id); got != want {
			t.Errorf("%s: got %q and %v", id, got, err)
		}
	}
}

func TestOfAFileAndARowTheOneThatLastsLongerStays(t *testing.T) {
	root := t.TempDir()
	for _, step := range []struct {
		lifetime time.Duration
		isKept   bool
	}{{2 * time.Hour, true}, {time.Hour, false}, {3 * time.Hour, true}} {
		content := claimUntil("owner", time.Now().Add(step.lifetime))
		plantFile(t, root, keyOf("a"), content)
		if got, err := open(t, root).Get(t.Context(), keyOf("a")); (string(got) == string(content)) != step.isKept || err != nil {
			t.Errorf("after a file that lasts %v: got %s and %v", step.lifetime, got, err)
		}
	}
}
