package task

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/a2a-failure/caddy-a2a-failure/internal/memory/memorytest"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/tasktest"
)

const (
	testSecret = "the secret of the sample in testdata"
	id         = "0b9f3c1e-public-task-id"
	keep       = 24 * time.Hour
)

var (
	errDisk    = errors.New("disk full")
	sampleSend = Send{
		Method: "POST", Host: "agent.example", URL: "/a2a?tenant=\xff", Attempts: 2,
		Header: http.Header{"Authorization": {"Bearer token"}, "X-Name": {"caf\xe9", "b"}},
		Body:   []byte("{\"text\":\n\"a prompt\"}"),
	}
)

type fixture struct {
	*Store
	storage *tasktest.Storage
	mu      sync.Mutex
	faults  []string
}

// scenario runs test on a new store, with a fake clock.
func scenario(t *testing.T, secret string, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{storage: new(tasktest.Storage)}
		f.Store = NewStore(Options{
			Storage: f.storage, Name: "billing", Secret: secret, Keep: keep,
			Pool: memorytest.NewPool(70_000),
			OnFault: func(operation string, _ error) {
				f.mu.Lock()
				defer f.mu.Unlock()
				f.faults = append(f.faults, operation)
			},
		})
		test(t, f)
		synctest.Wait()
		if len(f.slots) != 0 || len(f.queue.lines) != 0 {
			t.Errorf("%d goroutines and %d queues are left", len(f.slots), len(f.queue.lines))
		}
	})
}

func (f *fixture) wantFaults(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.faults, want) {
		t.Errorf("faults %q, want %q", f.faults, want)
	}
	f.faults = nil
}

func (f *fixture) on(operation string, action func() error) {
	f.storage.SetHook(func(_ context.Context, current, _ string) error {
		if current == operation {
			return action()
		}
		return nil
	})
}

// hang blocks an operation, whatever its context says, until release.
func (f *fixture) hang(operation string) (release func()) {
	released := make(chan struct{})
	f.on(operation, func() error { <-released; return nil })
	return func() { close(released); synctest.Wait() }
}

func (f *fixture) plant(t *testing.T, key, data string) {
	t.Helper()
	if err := f.storage.Store(t.Context(), key, []byte(data)); err != nil {
		t.Fatal(err)
	}
}

func count(a *Alias) bool { a.Attempts++; return true }

func (f *fixture) mustCount(t *testing.T, id string) {
	t.Helper()
	if _, err := f.Update(t.Context(), id, count); err != nil {
		t.Error(err)
	}
}

func sample(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestAnAliasLastsForKeepAfterItsLastChange(t *testing.T) {
	scenario(t, "", func(t *testing.T, f *fixture) {
		absent := Alias{PublicID: id, CurrentID: id, Phase: Running}
		got, err := f.Update(t.Context(), id, func(a *Alias) bool { a.Ending = Failed; return false })
		if got != absent || err != nil || len(f.storage.Records()) != 0 {
			t.Fatalf("a declined change gave %+v, %v", got, err)
		}
		now := time.Now().UTC()
		want := Alias{id, "second", "", 1, Waiting, Stopped, now.Add(time.Second), time.Minute, now}
		got, err = f.Update(t.Context(), id, func(a *Alias) bool {
			*a = Alias{CurrentID: "second", Phase: Waiting, Ending: Stopped, Due: want.Due, Waited: time.Minute}
			return true
		})
		if got != want || err != nil {
			t.Fatalf("got %+v, %v", got, err)
		}
		for _, step := range []struct {
			after time.Duration
			want  Alias
		}{{keep, want}, {time.Second, absent}} {
			time.Sleep(step.after)
			if got, err := f.Lookup(t.Context(), id); got != step.want || err != nil {
				t.Errorf("got %+v, %v, want %+v", got, err, step.want)
			}
		}
		f.wantFaults(t)
		if _, err := f.Update(t.Context(), "\xff", count); err == nil {
			t.Error("an id that JSON would alter was stored")
		}
		f.wantFaults(t, "store")
	})
}

func TestTheSamplesOfVersion1Open(t *testing.T) {
	scenario(t, testSecret, func(t *testing.T, f *fixture) {
		f.plant(t, "a2a_failure/billing/aliases/8e1a597fa94fe3aee373f5ce2e1c5c5ac3c352b3a0dbc1e249f801e24d447562", sample(t, "alias-v1.json"))
		f.plant(t, "a2a_failure/billing/sends/8e1a597fa94fe3aee373f5ce2e1c5c5ac3c352b3a0dbc1e249f801e24d447562", sample(t, "send-v1.json"))
		now := time.Now().UTC()
		want := Alias{id, "second", "", 2, Waiting, Stopped, now.Add(time.Second), time.Minute, now}
		if got, err := f.Lookup(t.Context(), id); got != want || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
		if got, err := f.Saved(t.Context(), id); !reflect.DeepEqual(got, &sampleSend) || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestAnUnreadableAliasIsAnErrorAndStays(t *testing.T) {
	good := sample(t, "alias-v1.json")
	for _, data := range []string{
		"", "null", `{"version":1}`, good[:40],
		strings.Replace(good, `"version":1`, `"version":99`, 1),
		strings.Replace(good, id, "another", 1),
		strings.Replace(good, "waiting", "paused", 1),
	} {
		scenario(t, "", func(t *testing.T, f *fixture) {
			f.plant(t, f.aliasKey(id), data)
			_, lookupErr := f.Lookup(t.Context(), id)
			_, updateErr := f.Update(t.Context(), id, count)
			if !errors.Is(lookupErr, ErrUnreadable) || !errors.Is(updateErr, ErrUnreadable) || string(f.storage.Records()[f.aliasKey(id)]) != data {
				t.Errorf("%q: %v, %v", data, lookupErr, updateErr)
			}
			f.wantFaults(t, "decode", "decode")
		})
	}
}

func TestAnUnreadableSendIsAnErrorAndStays(t *testing.T) {
	good := sample(t, "send-v1.json")
	for name, c := range map[string]struct{ secret, id, data string }{
		"another secret":  {"another", id, good},
		"another task":    {testSecret, "another", good},
		"another version": {testSecret, id, strings.Replace(good, `"version":1`, `"version":99`, 1)},
		"altered":         {testSecret, id, strings.Replace(good, `"sealed":"`, `"sealed":"AAAA`, 1)},
		"cut":             {testSecret, id, good[:80]},
	} {
		scenario(t, c.secret, func(t *testing.T, f *fixture) {
			f.plant(t, f.sendKey(c.id), c.data)
			if got, err := f.Saved(t.Context(), c.id); got != nil || !errors.Is(err, ErrUnreadable) {
				t.Errorf("%s: got %v, %v", name, got, err)
			}
			if f.Save(t.Context(), c.id, sampleSend) != "memory" || string(f.storage.Records()[f.sendKey(c.id)]) != c.data {
				t.Errorf("%s: overwritten", name)
			}
			f.wantFaults(t, "decode", "decode")
		})
	}
}

func TestUpdatesOfOneAliasAreNeverLost(t *testing.T) {
	scenario(t, "", func(t *testing.T, f *fixture) {
		replicas := []*fixture{f, {Store: NewStore(f.options)}}
		f.on("store", func() error { time.Sleep(time.Millisecond); return nil })
		var group sync.WaitGroup
		for i := range 400 {
			group.Go(func() { replicas[i%2].mustCount(t, id) })
		}
		group.Wait()
		if got, err := f.Lookup(t.Context(), id); got.Attempts != 400 {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestOneProcessDoesNotContendForTheStoragesLock(t *testing.T) {
	scenario(t, "", func(t *testing.T, f *fixture) {
		f.storage.SetHook(func(_ context.Context, operation, _ string) error {
			if operation == "lock" && len(f.storage.Locks()) > 0 {
				t.Error("the lock was asked for while it was held")
			}
			time.Sleep(time.Millisecond)
			return nil
		})
		var group sync.WaitGroup
		for range 20 {
			group.Go(func() { f.mustCount(t, id) })
		}
		group.Wait()
	})
}

func TestAnUpdateReportsAFaultOnceAndUnlocks(t *testing.T) {
	for _, c := range []struct {
		operation, fault string
		wait             time.Duration
		changes          bool
	}{{"lock", "lock", lockLimit, false}, {"load", "load", callLimit, false}, {"store", "store", callLimit, true}, {"unlock", "lock", callLimit, true}} {
		for _, how := range []string{"fails", "panics", "hangs"} {
			t.Run(c.operation+" "+how, func(t *testing.T) {
				scenario(t, "", func(t *testing.T, f *fixture) {
					release, wait := func() {}, time.Duration(0)
					switch how {
					case "fails":
						f.on(c.operation, func() error { return errDisk })
					case "panics":
						f.on(c.operation, func() error { panic(errDisk) })
					default:
						release, wait = f.hang(c.operation), c.wait
					}
					start, changed := time.Now(), false
					_, err := f.Update(t.Context(), id, func(*Alias) bool { changed = true; return true })
					if (err == nil) != (c.operation == "unlock") || time.Since(start) != wait {
						t.Errorf("got %v after %v", err, time.Since(start))
					}
					time.Sleep(time.Hour)
					if how == "hangs" && c.operation != "lock" && len(f.storage.Locks()) != 1 {
						t.Error("unlocked before the storage returned")
					}
					release()
					f.wantFaults(t, c.fault)
					if changed != c.changes {
						t.Errorf("change called: %v", changed)
					}
					if len(f.storage.Locks()) != 0 && (c.operation != "unlock" || how == "hangs") {
						t.Error("still locked")
					}
				})
			})
		}
	}
}

func TestACallerThatLeavesIsNoFault(t *testing.T) {
	for _, operation := range []string{"lock", "load", "store"} {
		scenario(t, "", func(t *testing.T, f *fixture) {
			release := f.hang(operation)
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			if _, err := f.Update(ctx, id, count); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s: got %v", operation, err)
			}
			release()
			f.mustCount(t, id)
			f.wantFaults(t)
		})
	}
}

func TestAHangingStorageHoldsFewGoroutines(t *testing.T) {
	scenario(t, "", func(t *testing.T, f *fixture) {
		var calls atomic.Int64
		released := make(chan struct{})
		defer close(released)
		f.on("load", func() error { calls.Add(1); <-released; return nil })
		start := time.Now()
		var group sync.WaitGroup
		for range 2 * maxInFlight {
			group.Go(func() { _, _ = f.Lookup(t.Context(), id) })
		}
		group.Wait()
		if calls.Load() != maxInFlight || time.Since(start) != callLimit {
			t.Errorf("%d calls in %v", calls.Load(), time.Since(start))
		}
		f.wantFaults(t, slices.Repeat([]string{"load"}, 2*maxInFlight)...)
	})
}

func TestASendLastsAnHourOrUntilItIsForgotten(t *testing.T) {
	for _, c := range []struct {
		secret, failing, where string
		faults                 []string
	}{{"", "", "memory", nil}, {testSecret, "", "storage", nil}, {testSecret, "store", "memory", []string{"store", "store"}}} {
		scenario(t, c.secret, func(t *testing.T, f *fixture) {
			f.on(c.failing, func() error { return errDisk })
			for _, end := range []func(){func() { f.Forget(t.Context(), id) }, func() { time.Sleep(time.Second) }} {
				if where := f.Save(t.Context(), id, sampleSend); where != c.where {
					t.Errorf("saved in %q, want %q", where, c.where)
				}
				for _, data := range f.storage.Records() {
					if record, err := decodeSend(data); err != nil || c.where != "storage" || bytes.Contains(append(data, record.Sealed...), []byte("prompt")) {
						t.Errorf("stored %s, %v", data, err)
					}
				}
				time.Sleep(time.Hour)
				for range 2 {
					got, err := f.Saved(t.Context(), id)
					if !reflect.DeepEqual(got, &sampleSend) {
						t.Fatalf("got %+v, %v", got, err)
					}
					got.Body[0], got.Header["X-Name"][0] = 'x', "x"
				}
				end()
				if got, err := f.Saved(t.Context(), id); got != nil || err != nil || f.options.Pool.Used.Load() != 0 {
					t.Errorf("got %+v, %v, and %d bytes", got, err, f.options.Pool.Used.Load())
				}
			}
			f.wantFaults(t, c.faults...)
		})
	}
}

func TestSendsTakeHalfOfThePoolAndGoOldestFirst(t *testing.T) {
	scenario(t, "", func(t *testing.T, f *fixture) {
		calls := f.options.Pool.Lease(0)
		for _, step := range []struct {
			id          string
			size, calls int
			want        string
		}{
			{"a", 10_000, 0, "a"}, {"b", 10_000, 0, "ab"}, {"c", 10_000, 0, "abc"}, {"d", 10_000, 0, "bcd"},
			{"e", 36_000, 0, "bcd"}, {"f", 10_000, 45_000, "df"}, {"g", 10_000, 65_000, "df"},
		} {
			calls.Charge(step.calls)
			where := f.Save(t.Context(), step.id, Send{Body: make([]byte, step.size)})
			// A reload makes a new Store.
			f.Store = NewStore(f.options)
			got := ""
			for id := range strings.SplitSeq("abcdefg", "") {
				if send, _ := f.Saved(t.Context(), id); send != nil {
					got += id
				}
			}
			if got != step.want || (where == "memory") != strings.Contains(got, step.id) {
				t.Errorf("after %s went to %q, %q are kept, want %q", step.id, where, got, step.want)
			}
		}
		calls.Release()
		f.options.Memory.Clear()
		if used := f.options.Pool.Used.Load(); used != 0 {
			t.Errorf("%d bytes are left", used)
		}
	})
}

func TestASweepDeletesOnlyWhatHasExpired(t *testing.T) {
	scenario(t, testSecret, func(t *testing.T, f *fixture) {
		for _, age := range []string{"old", "new"} {
			time.Sleep(keep + time.Second)
			f.mustCount(t, age)
			f.Save(t.Context(), age, sampleSend)
			f.plant(t, f.aliasKey(age+" damaged"), "{")
			f.plant(t, f.aliasKey(age+" later"), `{"version":99,"updated":7}`)
		}
		f.Sweep(t.Context())
		records := f.storage.Records()
		want := []string{f.aliasKey("new"), f.sendKey("new"), f.aliasKey("new damaged"), f.aliasKey("new later"), f.aliasKey("old later")}
		if len(records) != len(want) || slices.ContainsFunc(want, func(key string) bool { return records[key] == nil }) {
			t.Errorf("left %q", records)
		}
		f.wantFaults(t, "decode", "decode", "decode")
		f.on("list", func() error { return errDisk })
		f.Sweep(t.Context())
		f.wantFaults(t, "list", "list")
	})
}

func TestASweepSparesAnAliasThatIsRenewedMeanwhile(t *testing.T) {
	scenario(t, "", func(t *testing.T, f *fixture) {
		f.mustCount(t, id)
		time.Sleep(2 * keep)
		replica := &fixture{Store: NewStore(f.options)}
		f.on("lock", func() error {
			f.storage.SetHook(nil)
			replica.mustCount(t, id)
			return nil
		})
		f.Sweep(t.Context())
		if got, err := f.Lookup(t.Context(), id); got.Attempts != 1 {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestSweepsRecur(t *testing.T) {
	scenario(t, "", func(t *testing.T, f *fixture) {
		f.mustCount(t, id)
		f.Save(t.Context(), id, sampleSend)
		go f.SweepRegularly(t.Context())
		time.Sleep(keep + 71*time.Minute)
		if len(f.storage.Records()) != 0 || f.options.Pool.Used.Load() != 0 {
			t.Error("expired state is left")
		}
		f.wantFaults(t)
	})
}

func TestFileStorageKeepsEachNameApart(t *testing.T) {
	storage := &certmagic.FileStorage{Path: t.TempDir()}
	names := []string{"a", "a/../a", "..", ".", "a b"}
	for _, name := range names {
		options := Options{Storage: storage, Name: name, Secret: testSecret, Keep: keep, OnFault: func(_ string, err error) { t.Error(err) }}
		s := NewStore(options)
		s.Sweep(t.Context())
		if got, _ := s.Update(t.Context(), id, count); got.Attempts != 1 || s.Save(t.Context(), id, sampleSend) != "storage" {
			t.Errorf("%q: got %+v", name, got)
		}
		s.Sweep(t.Context())
	}
	if files, _ := filepath.Glob(filepath.Join(storage.Path, "a2a_failure", "*", "*", digest(id))); len(files) != 2*len(names) {
		t.Errorf("stored %q", files)
	}
}

func BenchmarkLookup(b *testing.B) {
	storage := &certmagic.FileStorage{Path: b.TempDir()}
	s := NewStore(Options{Storage: storage, Name: "bench", Keep: keep})
	if err := os.MkdirAll(storage.Filename(s.aliasDir), 0o700); err != nil {
		b.Fatal(err)
	}
	var ids []string
	for _, size := range []int{10_000, 100_000} {
		for len(ids) < size {
			id := fmt.Sprintf("%036d", len(ids))
			ids = append(ids, id)
			data, _ := encodeAlias(Alias{PublicID: id, CurrentID: id, Attempts: 1, Phase: Running, Updated: time.Now()})
			// The storage's own Store would sync each file.
			if err := os.WriteFile(storage.Filename(s.aliasKey(id)), data, 0o600); err != nil {
				b.Fatal(err)
			}
		}
		for attempts, kind := range []string{"miss", "hit"} {
			prefix := []string{"absent", ""}[attempts]
			b.Run(fmt.Sprintf("%s/%d", kind, size), func(b *testing.B) {
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					if got, err := s.Lookup(b.Context(), prefix+ids[i%size]); err != nil || got.Attempts != attempts {
						b.Fatal(got, err)
					}
				}
			})
		}
	}
}
