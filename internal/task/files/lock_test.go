package files

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// plantLock leaves a lock file as another process would, and returns its path.
func plantLock(t *testing.T, content string) (*Store, string) {
	t.Helper()
	storage := &certmagic.FileStorage{Path: t.TempDir()}
	s := New(storage)
	path := filepath.Join(storage.Path, "locks", "a2a_failure_"+task.Digest(key.Path())+".lock")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return s, path
}

// outlastLockRefresh lets the file storage's goroutine see that its lock has gone.
func outlastLockRefresh() { time.Sleep(time.Minute) }

func TestAFileLockIsTakenSoonAfterItsRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer outlastLockRefresh()
		start := time.Now()
		s, path := plantLock(t, `{"updated":"`+start.Format(time.RFC3339)+`"}`)
		const heldFor = 95 * time.Millisecond
		time.AfterFunc(heldFor, func() { _ = os.Remove(path) })
		_, err := swap(t, s, time.Second)
		if waited := time.Since(start); err != nil || waited < heldFor || waited > heldFor+lockPoll {
			t.Errorf("got %v after %v", err, waited)
		}
	})
}

func TestAnEmptyLockFileIsCleared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer outlastLockRefresh()
		s, _ := plantLock(t, "")
		if _, err := swap(t, s, 1500*time.Millisecond); err == nil {
			t.Fatal("the lock was not in the way")
		}
		time.Sleep(emptyLockLimit)
		if got, err := swap(t, s, time.Second); err != nil || !got {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
